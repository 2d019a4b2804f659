// Which lanes of the warp take part, and whether the segments of the lanes on either side touch this one's.
struct adjacency {
  u32 active;
  bool has_next, has_previous;
};

// Compares addresses, so that it is right whichever lanes are active and however they map to rows.
static __device__ __forceinline__ adjacency find_adjacency(u64 address, int segment_bytes) {
  const u32 active = __activemask(), lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) & 31;
  // A shuffle from an inactive lane gives rubbish, which that lane's bit of the mask discards.
  const u32 has_next = (__shfl_down_sync(active, address, 1) == address + segment_bytes) & active >> 1 >> lane;
  return {active, has_next != 0, (__shfl_up_sync(active, has_next, 1) & active << 1 >> lane & 1) != 0};
}

// Stores a lane's segment of WORDS words at p, in aligned vectors of VECTOR_WORDS. In the sizes of the head and
// the tail, each bit that is set stands for a piece of that many bytes.
template <int ELEMENT_BYTES, int VECTOR_WORDS, int WORDS>
static __device__ __forceinline__ void store_unaligned(adjacency lanes, char *p, const u32 (&segment)[WORDS]) {
  const int VECTOR_BYTES = 4 * VECTOR_WORDS, HELD_WORDS = WORDS + VECTOR_WORDS;
  const u32 head = -(u64)p & (VECTOR_BYTES - ELEMENT_BYTES); // the bytes before the first aligned address
  __syncwarp(lanes.active);

  // Append as much of the next lane's segment as its head could be.
  u32 w[HELD_WORDS] = {};
  for (int i = 0; i < WORDS; i++) w[i] = segment[i];
  for (int i = 0; i < VECTOR_WORDS - ELEMENT_BYTES / 4; i++) {
    w[WORDS + i] = __shfl_down_sync(lanes.active, segment[i], 1);
  }

  // Shift the head out, smallest piece first, and store each piece unless the previous lane will.
  const u32 own_head = lanes.has_previous ? 0 : head;
  if (own_head & 1) *(u8 *)p = w[0];
  if (own_head & 2) *(u16 *)(p + (head & 1)) = w[0] >> 8 * (head & 1);
  if (ELEMENT_BYTES < 4) {
    for (int i = 0; i + 1 < HELD_WORDS; i++) w[i] = __funnelshift_r(w[i], w[i + 1], 8 * head);
  }
  if (own_head & 4) *(u32 *)(p + (head & 3)) = w[0];
  for (int i = 0; i + 1 < HELD_WORDS; i++) w[i] = head & 4 ? w[i + 1] : w[i];
  p += head;
  if (own_head & 8) *(uint2 *)(p - 8) = make_uint2(w[0], w[1]);
  for (int i = 0; i + 2 < HELD_WORDS; i++) w[i] = head & 8 ? w[i + 2] : w[i];

  for (int i = 0; i < WORDS; i += VECTOR_WORDS, p += VECTOR_BYTES) {
    // The remainders keep the words that a short vector does not use inside the array.
    u32 a = w[i], b = w[i + 1 % VECTOR_WORDS], c = w[i + 2 % VECTOR_WORDS], d = w[i + 3 % VECTOR_WORDS];
    if (i + VECTOR_WORDS < WORDS || lanes.has_next || !head) {
      if (VECTOR_WORDS == 4) *(uint4 *)p = make_uint4(a, b, c, d);
      if (VECTOR_WORDS == 2) *(uint2 *)p = make_uint2(a, b);
      if (VECTOR_WORDS == 1) *(u32 *)p = a;
      continue;
    }
    // No lane fills up the last vector, so store what there is of it, largest piece first.
    const u32 tail = -head & (VECTOR_BYTES - ELEMENT_BYTES);
    if (tail & 8) *(uint2 *)p = make_uint2(a, b), a = c, b = d;
    if (tail & 4) *(u32 *)(p + (tail & 8)) = a, a = b;
    if (tail & 2) *(u16 *)(p + (tail & (8 | 4))) = a, a >>= 16;
    if (tail & 1) *(u8 *)(p + (tail & (8 | 4 | 2))) = a;
  }
  __syncwarp(lanes.active);
}
