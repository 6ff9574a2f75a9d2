// A file that shows, afterwards, that a process died in the middle of something.
#pragma once

#include <string>

namespace lodger {

// Its owner holds a lock on it, which the system takes away from a process that dies. It is empty whenever a living
// owner lacks the lock.
class CrashMarker {
 public:
  // Makes a new file. A durable one waits for the disk, and so outlasts a crash of the whole system.
  CrashMarker(std::string path, bool durable);
  CrashMarker(const CrashMarker&) = delete;
  CrashMarker& operator=(const CrashMarker&) = delete;
  ~CrashMarker();  // removes the file

  // False for the marker of a process that lives, this one included, and if there is none.
  static bool IsAbandoned(const std::string& path);

 private:
  std::string path_;
  int descriptor_ = -1;
};

}  // namespace lodger
