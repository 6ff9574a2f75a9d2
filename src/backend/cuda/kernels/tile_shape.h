// The shape of the tiles for tensor cores. The host reads it, and so does a kernel's structure, so it has no guard.
static constexpr unsigned kMmaRows = 64;
static constexpr unsigned kMmaTokens = 64;
