#include <exception>
#include <new>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "common/failure.h"
#include "common/output.h"
#include "os/process.h"

#ifdef _WIN32
extern "C" int wmain(int argc, wchar_t** argv) {  // NOLINT(readability-identifier-naming)
#else
int main(int argc, char** argv) {
#endif
  using namespace lodger::app;
  os::PrepareProcess();
  try {
    std::vector<std::string> words;
    for (int i = 1; i < argc; ++i) words.push_back(os::ArgumentText(argv[i]));
    Arguments arguments;
    if (const Command command = ParseCommandLine(words, arguments)) command(arguments);
    return 0;
  } catch (const OutputClosed&) {
    return 0;
  } catch (const Interrupted&) {
    return 130;
  } catch (const UsageError& error) {
    Note(error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    os::WriteError("lodger: Out of memory.\n");
    return 1;
  } catch (const std::exception& error) {
    Note(error.what());
    return 1;
  }
}
