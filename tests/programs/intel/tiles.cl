// Each group fills a tile of local memory, and each work-item reads its neighbour's element.
__attribute__((intel_reqd_sub_group_size(LANES))) __kernel void mykernel(__global int *out, int scale) {
  __local int tile[32];
  int id = get_local_id(0);
  int mine = id * scale + get_group_id(0);
  tile[id] = mine;
  barrier(CLK_LOCAL_MEM_FENCE);
  __local int *next = &tile[(id + 1) & 31];
  int sum = mine + *next;
  out[get_global_id(0)] = sum;
}
