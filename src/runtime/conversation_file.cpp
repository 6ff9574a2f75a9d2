#include "runtime/conversation_file.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "base/json_size.h"

namespace lodger {
namespace {

constexpr std::string_view kChatMagic = "\x89LodgerChat\n";
constexpr uint32_t kChatFormat = 1;
constexpr uint64_t kMaxChatHeaderBytes = uint64_t{64} << 20;
constexpr size_t kMaxChatHeaderValues = size_t{1} << 21;

// It has the byte order of the machine, which is always little-endian.
struct ChatFrame {
  std::array<char, kChatMagic.size()> magic{};
  uint32_t format = kChatFormat;
  uint64_t header_bytes = 0;
  uint64_t state_bytes = 0;
};
constexpr size_t kChatHeaderOffset = sizeof(ChatFrame);
static_assert(kChatHeaderOffset == 32);

std::string_view CharactersOf(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool IsTooLargeAHeader(std::string_view header) {
  return header.size() > kMaxChatHeaderBytes || HasMoreJsonValuesThan(kMaxChatHeaderValues, header);
}

// A phone kills apps in the middle of a save, and each leftover is as large as the conversation.
void RemoveAbandonedSaves(const std::string& path) {
  constexpr std::chrono::minutes kSilence{10};
  const std::chrono::nanoseconds abandoned = (std::chrono::system_clock::now() - kSilence).time_since_epoch();
  const std::string folder(FolderOf(path));
  const std::string start = Concat(FileNameOf(path), ".");
  try {
    for (const std::string& name : ListFolder(folder)) {
      const size_t end = name.find_first_not_of("0123456789", start.size());
      if (!name.starts_with(start) || end == start.size() || end == std::string::npos) continue;
      if (std::string_view(name).substr(end) != AtomicFile::kSuffix) continue;
      const std::optional<FileStatus> status = StatusOf(JoinPath(folder, name));
      if (status && status->modified_ns < abandoned.count()) RemoveFile(JoinPath(folder, name));
    }
  } catch (const Error&) {
    // A folder may be writable and yet not be listed.
  }
}

}  // namespace

void CheckSavedMessages(const Json& messages) {
  size_t index = 0;
  for (const Json& message : messages.AsArray("messages")) {
    const std::string where = Concat("messages[", index++, "]");
    message.AsObject(where);
    if (message.Given("role") == nullptr) Fail(ErrorCode::kInvalidArgument, where, ".role is missing.");
    message.Given("role")->AsString(where + ".role");
  }
}

ConversationReader::ConversationReader(const std::string& path, Progress& progress) : file_(path) {
  const std::span<const std::byte> bytes = file_.bytes();
  if (bytes.empty() || !kChatMagic.starts_with(CharactersOf(bytes).substr(0, kChatMagic.size()))) {
    Fail(ErrorCode::kBadConversation, path, bytes.empty() ? " is empty, and so" : " is",
         " not a saved conversation. It was left as it is; give another path.");
  }
  if (bytes.size() < kChatHeaderOffset + Hasher::kDigits) FailDamaged("it is cut short");
  ChatFrame frame;
  std::memcpy(static_cast<void*>(&frame), bytes.data(), sizeof frame);
  const uint64_t header_bytes = frame.header_bytes;
  const uint64_t inside = bytes.size() - kChatHeaderOffset - Hasher::kDigits;
  if (header_bytes > inside || frame.state_bytes > inside - header_bytes) {
    FailDamaged(Concat("it is cut short at ", Grouped(bytes.size()), " bytes"));
  }
  if (header_bytes + frame.state_bytes < inside) FailDamaged("it goes on past its end");
  CheckSum(progress);
  if (frame.format != kChatFormat) {
    Fail(ErrorCode::kUnsupported, path, " is a conversation in format ", frame.format,
         ", and this release knows only format ", kChatFormat, ". It was left as it is; use a later Lodger.");
  }
  const std::string_view header = CharactersOf(bytes.subspan(kChatHeaderOffset, header_bytes));
  if (IsTooLargeAHeader(header)) FailDamaged("its header is longer than the limit of 64 MiB, or 2,097,152 values");
  try {
    header_ = Json::Parse(header, "its header");
    CheckSavedMessages(header_.Find("messages") != nullptr ? messages() : Json());
  } catch (const Error& error) {
    const std::string_view why = error.what();
    FailDamaged(why.substr(0, why.find_last_not_of('.') + 1));
  }
  unread_ = bytes.subspan(kChatHeaderOffset + header_bytes, frame.state_bytes);
}

void ConversationReader::CheckSum(Progress& progress) const {
  constexpr size_t kSlice = size_t{4} << 20;
  const std::span<const std::byte> covered = file_.bytes().first(file_.bytes().size() - Hasher::kDigits);
  Hasher checksum;
  for (size_t at = 0; at < covered.size(); at += kSlice) {
    progress.Report(progress.fraction());
    checksum.Add(covered.subspan(at, std::min(kSlice, covered.size() - at)));
    file_.Evict(covered.subspan(at, std::min(kSlice, covered.size() - at)));
  }
  if (!CharactersOf(file_.bytes()).ends_with(checksum.Hex())) FailDamaged("its checksum does not match");
}

std::span<const std::byte> ConversationReader::TakeState(size_t size) {
  file_.Evict({file_.bytes().data(), unread_.data()});
  const std::span<const std::byte> taken = unread_.first(size);
  unread_ = unread_.subspan(size);
  file_.Populate(taken);
  return taken;
}

void ConversationReader::FailDamaged(std::string_view why) const {
  Fail(ErrorCode::kBadConversation, "The conversation ", file_.path(), " is damaged: ", why,
       ". It was left as it is. Use a copy of it, or remove it to start anew.");
}

ConversationWriter::ConversationWriter(const std::string& path, const Json& messages, const Json& state,
                                       uint64_t state_bytes)
    : file_(path, AtomicFile::Kind::kPersonal) {
  RemoveAbandonedSaves(file_.path());
  const std::string header = Concat(R"({"messages":)", messages.Dump(), R"(,"state":)", state.Dump(), "}");
  if (IsTooLargeAHeader(header)) {
    Fail(ErrorCode::kLimit, "The messages and their tokens take ", Grouped(header.size()), " bytes; the limit is ",
         Grouped(kMaxChatHeaderBytes), ", in at most ", Grouped(kMaxChatHeaderValues), " values. Save fewer messages.");
  }
  ChatFrame frame = {.header_bytes = header.size(), .state_bytes = state_bytes};
  std::ranges::copy(kChatMagic, frame.magic.begin());
  Append(std::as_bytes(std::span(&frame, 1)));
  Append(std::as_bytes(std::span(header)));
}

void ConversationWriter::Append(std::span<const std::byte> bytes) {
  checksum_.Add(bytes);
  file_.Append(bytes);
}

void ConversationWriter::Commit() {
  const std::string digits = checksum_.Hex();
  file_.Append(std::as_bytes(std::span(digits)));
  file_.Commit();
}

}  // namespace lodger
