// A 32-bit program that needs no library, and exits with 32.
void _start(void) { __asm__ volatile("int $0x80" : : "a"(1), "b"(32)); }
