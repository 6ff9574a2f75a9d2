#include <exception>
#include <new>

#include "cli/commands.h"
#include "common/failure.h"
#include "common/output.h"
#include "os/process.h"

int main(int argc, char** argv) {
  using namespace lodger::app;
  os::PrepareProcess();
  try {
    Arguments arguments;
    if (const Command command = ParseCommandLine(argc, argv, arguments)) command(arguments);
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
