#include "runtime/constraint.h"

#include "text/grammar/grammar_support.h"

namespace lodger::grammar {
namespace {

TEST(Constraint, AGuessThatIsTooCostlyToFollowDoesNotFailTheReply) {
  constexpr std::array<int32_t, 1> kLongToken = {kControlToken + 1};
  const Compiled grammar =
      FromGbnf("root ::= \"<\" run \">\"\nrun ::= run run run | \"a\" | \"\"", ByteTrie({Times("a", 255)}));
  Constraint constraint(grammar, {kControlToken});
  constraint.Advance('<');
  int taken = 0;
  for (; taken < 100 && constraint.CountAllowed(kLongToken) == 1; ++taken) constraint.Advance(kLongToken[0]);
  ASSERT_LT(taken, 100);  // the grammar allows the token, so only a limit can have refused it
  EXPECT_FALSE(constraint.Allows('<'));
  constraint.Advance('a');
  constraint.Advance('>');
  EXPECT_TRUE(constraint.MustEnd());
}

}  // namespace
}  // namespace lodger::grammar
