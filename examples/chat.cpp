// Asks a model one question, and prints each event of the reply as a line of JSON.
//
//   chat MODEL [REQUEST]
#include <cstdio>
#include <lodger/lodger.hpp>

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::fprintf(stderr, "usage: %s MODEL [REQUEST]\n", argv[0]);
    return 2;
  }
  const char* request = R"({"messages": [{"role": "user", "content": "Name three rivers."}], "max_tokens": 64})";
  if (argc == 3) request = argv[2];

  try {
    const lodger::Model model(argv[1]);
    model.Load();
    const lodger::Stream stream = model.Generate(request);
    while (const auto event = stream.Next().event) {
      std::puts(event->c_str());
      std::fflush(stdout);
    }
  } catch (const lodger::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return 0;
}
