// Runs the inputs in FOLDER/TARGET/ through their targets, with any compiler, and prints what became of each.
#include <cstdio>

#include "fuzz/target.h"
#include "platform/file.h"

int main(int count, char** arguments) {
  using namespace lodger;
  fuzz::Require(count == 2, "one argument, a folder that has a folder of inputs for each target");
  size_t inputs = 0;
  for (const std::string& target : ListFolder(arguments[1])) {
    const std::string folder = JoinPath(arguments[1], target);
    for (const std::string& name : ListFolder(folder)) {
      std::printf("%s/%s: ", target.c_str(), name.c_str());
      std::fflush(stdout);
      const fuzz::Bundle input(ReadFile(JoinPath(folder, name), 1 << 20));
      const std::string refusal = fuzz::RefusalOf([&] { fuzz::TargetNamed(target).use(input); });
      std::puts(refusal.empty() ? "used" : refusal.c_str());
      ++inputs;
    }
  }
  fuzz::Require(inputs > 0, "at least one input");
}
