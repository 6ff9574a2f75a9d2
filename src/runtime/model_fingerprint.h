// Tells whether two processes run the same weights, wherever their files lie and whatever those are called.
#pragma once

#include <mutex>
#include <string>

#include "base/progress.h"
#include "formats/model_files.h"

namespace lodger {

// Any thread may make any call. Each result is a hash in hexadecimal.
class ModelFingerprint {
 public:
  // The checkpoint must outlive this.
  explicit ModelFingerprint(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  // Of the types that the tensors run as.
  std::string Quantisation() const;
  // Of what the file system says of the files, which takes no reading. Empty if it cannot be relied on.
  std::string Files() const;
  // Of the settings and all stored bytes. Those are read once, and not at all if `known_files` is what Files gives:
  // `known_content` is then the answer. Empty if a file has been written to since the model was opened.
  std::string Content(const std::string& known_files, const std::string& known_content, Progress& progress);

 private:
  const Checkpoint& checkpoint_;
  std::mutex mutex_;
  std::string content_;
};

}  // namespace lodger
