// Sums what a row's experts have given. A thread has one feature of one row.

FUNCTION void Main() {
  const uint feature = GroupY() * kThreads + Thread();
  if (GroupX() >= batch[kRowCount + args.outputs_only] || feature >= args.features) return;
  const uint stride = StrideOf(args.features);
  float sum = 0.0f;
  for (uint pair = GroupX() * args.used; pair < (GroupX() + 1u) * args.used; ++pair) {
    sum += arena[args.shares + pair] * arena[args.parts + pair * stride + feature];
  }
  if (args.residual != 0u) sum += arena[args.residual + GroupX() * stride + feature];
  arena[args.result + GroupX() * stride + feature] = sum;
}
