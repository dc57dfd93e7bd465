// Holds known values in AVX or, with an argument, AVX-512 registers at a trap, then prints them.
#include <stdio.h>
int in[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, low[16], high[16], mask;
int main(int argc, char **argv) {
  if (argc == 1)
    __asm__ volatile("vmovdqu %1, %%ymm9; int3; vmovdqu %%ymm9, %0" : "=m"(low) : "m"(in));
  else
    __asm__ volatile("vmovdqu32 %3, %%zmm9; vmovdqu32 %3, %%zmm27; kmovw %4, %%k5; int3;"
                     "vmovdqu32 %%zmm9, %0; vmovdqu32 %%zmm27, %1; kmovw %%k5, %2"
                     : "=m"(low), "=m"(high), "=m"(mask)
                     : "m"(in), "r"(0x1234));
  printf("low %d %d %d, high %d %d %d, mask %#x\n", low[0], low[7], low[15], high[0], high[7],
         high[15], mask);
}
