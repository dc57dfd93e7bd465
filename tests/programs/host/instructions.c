// Runs two copies of each instruction on many operands, and counts those whose copies disagree in
// a register, a flag or memory. A debugger sets breakpoints on one copy, at `sites`.
#include <stdio.h>
#include <string.h>

struct state { unsigned long a, c, flags, stack, global; };
typedef void copy(struct state *);
volatile int never;
unsigned long global;
__thread unsigned long local = 0x1122334455667788;

#define COPY(name, text, undefined)                                                    \
  extern char name##_site[];                                                           \
  __attribute__((naked)) void name(struct state *state) {                              \
    asm("push %rbp; mov %rsp, %rbp; mov (%rdi), %rax; mov 8(%rdi), %rcx; push %rcx;"   \
        "mov %rax, global(%rip); lea global(%rip), %rsi; push 16(%rdi); popf\n"        \
        #name "_site:" text "\npushf; pop 16(%rdi); andq $~" #undefined ", 16(%rdi);"  \
        "mov %rax, (%rdi); mov %rcx, 8(%rdi); pop 24(%rdi);"                           \
        "push global(%rip); pop 32(%rdi); leave; ret");                                \
  }
#define SIZES(X, op, undefined)                                                        \
  X(op##8, #op " %cl, %al", undefined) X(op##16, #op " %cx, %ax", undefined)           \
  X(op##32, #op " %ecx, %eax", undefined) X(op##64, #op " %rcx, %rax", undefined)      \
  X(op##_number, #op " $-3, %eax", undefined) X(op##_stack, #op " %eax, -4(%rbp)", undefined)
#define ALL(X)                                                                         \
  SIZES(X, add, 0) SIZES(X, sub, 0) SIZES(X, cmp, 0) SIZES(X, mov, 0)                  \
  SIZES(X, and, 16) SIZES(X, or, 16) SIZES(X, xor, 16) SIZES(X, test, 16)              \
  X(high, "mov %ch, %al", 0) X(huge, "movabs $0x8877665544332211, %rax", 0)            \
  X(load, "mov global(%rip), %rcx", 0) X(load_part, "movzwl 2(%rsi), %ecx", 0)         \
  X(load_across, "mov -10(%rbp), %eax; shr $16, %eax; cmp %eax, %eax", 0)              \
  X(load_signed, "movsbq 1(%rsi), %rcx", 0) X(widen, "movslq %ecx, %rax", 0)           \
  X(store, "mov %ecx, (%rsi)", 0) X(store_byte, "movb $7, -3(%rbp)", 0)                \
  X(locked, "lock add %rax, (%rsp)", 0) X(own, "mov %fs:local@tpoff, %rax", 0)         \
  X(address, "lea -5(%rax,%rcx,4), %rax", 0) X(short_address, "lea 9(%eax,%ecx), %rcx", 0) \
  X(own_address, "lea %fs:8(%rax), %rcx", 0) X(segment, "mov %cs, %eax", 0)            \
  X(push, "push %rax", 0) X(push_number, "push $-2", 0) X(push_memory, "push (%rsi)", 0) \
  X(push_itself, "push %rsp; sub %rbp, (%rsp); cmp %eax, %eax", 0)                     \
  X(jump, "jmp 1f; not %rax; 1:", 0) X(nothing, "nopl (%rax)", 0) X(landing, "endbr64", 0)

#define BOTH(name, text, undefined) COPY(name##_stopped, text, undefined) COPY(name##_free, text, undefined)
ALL(BOTH)
#define SITE(name, ...) name##_stopped_site,
char *sites[] = {ALL(SITE)};
#define ENTRY(name, text, ...) {text, name##_stopped, name##_free},
struct { const char *text; copy *stopped, *free; } pairs[] = {ALL(ENTRY)};

int main(void) {
  unsigned long operands[] = {0, 1, 15, 0x7f, 0x80, 0x8000, 0x7fffffff, 0x80000000, 1ul << 63, -1};
  int count = sizeof operands / sizeof *operands, wrong = 0;
  for (int p = 0; p < sizeof pairs / sizeof *pairs; p++)
    for (int i = 0; i < count * count; i++) {
      struct state one = {operands[i / count], operands[i % count], i % 3 ? 0x202 : 0xad7}, other = one;
      pairs[p].stopped(&one);
      pairs[p].free(&other);
      if (memcmp(&one, &other, sizeof one)) {
        printf("`%s` goes wrong\n", pairs[p].text);
        wrong++;
        break;
      }
    }
  return wrong;
}
