// The C functions. Each checks its arguments, finds its handle and calls the runtime.
#include "lodger/lodger.h"

#include "base/checked.h"
#include "capi/boundary.h"
#include "capi/handles.h"
#include "chat/request.h"
#include "runtime/conversation_file.h"
#include "runtime/doctor.h"
#include "runtime/model_parts.h"
#include "runtime/model_text.h"

namespace lodger {
namespace {

// The parts of a model, kept alive for one call whatever other threads release or close.
class OpenModel {
 public:
  explicit OpenModel(lodger_model handle) : model_(FindModel(handle)), call_(*model_) {}
  ModelParts* operator->() const { return &*call_; }

 private:
  std::shared_ptr<Model> model_;
  Model::Call call_;
};

ModelParts::Report ReportInto(OwnedBuffer& buffer) {
  return [&buffer](const Json& report) { buffer.reset(BufferOf(report.Dump())); };
}

void CheckFlags(uint32_t flags, uint32_t allowed) {
  if ((flags & ~allowed) != 0) Fail(ErrorCode::kInvalidArgument, "This call has no flag ", flags & ~allowed, ".");
}

lodger_error* StartStream(Task task, lodger_model model, const char* request, uint64_t request_size,
                          lodger_stream* stream) {
  return Guard([&] {
    lodger_stream& out = Out(stream, "stream");
    std::shared_ptr<Model> found = FindModel(model);
    out = AddHandle(std::make_shared<Stream>(std::move(found), task, JsonIn(request, request_size, "request")));
  });
}

}  // namespace
}  // namespace lodger

using namespace lodger;

const char* lodger_version(void) { return LODGER_VERSION; }  // NOLINT(modernize-redundant-void-arg)

lodger_error* lodger_model_open(const char* path, uint64_t path_size, const char* options, uint64_t options_size,
                                lodger_model* model) {
  return Guard([&] {
    lodger_model& out = Out(model, "model");
    out = AddHandle(
        std::make_shared<Model>(PathIn(path, path_size), JsonIn(options, options_size, "options"), InheritsVulkan()));
  });
}

lodger_error* lodger_model_open_descriptor(int32_t descriptor, uint64_t offset, uint64_t size, const char* options,
                                           uint64_t options_size, lodger_model* model) {
  return Guard([&] {
    lodger_model& out = Out(model, "model");
    const FileRegion region = {descriptor, offset, size};
    out = AddHandle(std::make_shared<Model>(region, JsonIn(options, options_size, "options"), InheritsVulkan()));
  });
}

lodger_error* lodger_model_load(lodger_model model) {
  return Guard([&] { OpenModel(model)->Load(); });
}

lodger_error* lodger_model_progress(lodger_model model, double* fraction) {
  return Guard([&] {
    double& out = Out(fraction, "fraction");
    out = OpenModel(model)->progress();
  });
}

lodger_error* lodger_model_describe(lodger_model model, const char* options, uint64_t options_size,
                                    lodger_buffer** description) {
  return Guard([&] {
    lodger_buffer*& out = Out(description, "description");
    out = BufferOf(OpenModel(model)->Describe(JsonIn(options, options_size, "options")).Dump());
  });
}

lodger_error* lodger_model_add_lora(lodger_model model, const char* lora, uint64_t lora_size,
                                    lodger_buffer** description) {
  return Guard([&] {
    lodger_buffer*& out = Out(description, "description");
    OwnedBuffer result;
    OpenModel(model)->AddAdapter(JsonIn(lora, lora_size, "lora"), ReportInto(result));
    out = result.release();
  });
}

lodger_error* lodger_model_trim(lodger_model model) {
  return Guard([&] { OpenModel(model)->Trim(); });
}

lodger_error* lodger_model_close(lodger_model model) {
  return Guard([&] { FindModel(model)->Close(); });
}

lodger_error* lodger_model_release(lodger_model model) {
  return Guard([&] { RemoveModel(model); });
}

lodger_error* lodger_tokenize(lodger_model model, const char* text, uint64_t text_size, uint32_t flags,
                              lodger_buffer** tokens) {
  return Guard([&] {
    lodger_buffer*& out = Out(tokens, "tokens");
    const OpenModel open(model);
    CheckFlags(flags, LODGER_TOKENS_SPECIAL | LODGER_TOKENS_ADD_BOS);
    std::vector<int32_t> ids =
        Tokenize(open->tokenizer(), TextIn(text, text_size, "text"), (flags & LODGER_TOKENS_SPECIAL) != 0);
    if ((flags & LODGER_TOKENS_ADD_BOS) != 0) AddBos(open->tokenizer(), ids);
    out = BufferOf(std::as_bytes(std::span(ids)));
  });
}

lodger_error* lodger_detokenize(lodger_model model, const int32_t* tokens, uint64_t token_count, uint32_t flags,
                                lodger_buffer** text) {
  return Guard([&] {
    lodger_buffer*& out = Out(text, "text");
    const OpenModel open(model);
    CheckFlags(flags, LODGER_TOKENS_SPECIAL);
    out = BufferOf(open->Detokenize(TokensIn(tokens, token_count), (flags & LODGER_TOKENS_SPECIAL) != 0));
  });
}

lodger_error* lodger_render_prompt(lodger_model model, const char* request, uint64_t request_size,
                                   lodger_buffer** prompt) {
  return Guard([&] {
    lodger_buffer*& out = Out(prompt, "prompt");
    const Json body = JsonIn(request, request_size, "request");
    const ReplyOptions options = CheckChatBody(body);
    if (model != 0) {
      out = BufferOf(RenderChat(OpenModel(model)->chat_template(), body, options, UnusedInput::kAllow).text.text);
    } else if (body.Given("chat_template") != nullptr) {
      out = BufferOf(RenderChat(ChatTemplate({}, Json::Object()), body, options, UnusedInput::kAllow).text.text);
    } else {
      Fail(ErrorCode::kInvalidArgument, "With no model, the request needs a \"chat_template\" of its own.");
    }
  });
}

lodger_error* lodger_generate(lodger_model model, const char* request, uint64_t request_size, lodger_stream* stream) {
  return StartStream(Task::kGenerate, model, request, request_size, stream);
}

lodger_error* lodger_conversation_save(lodger_model model, const char* path, uint64_t path_size, const char* request,
                                       uint64_t request_size, lodger_buffer** report) {
  return Guard([&] {
    lodger_buffer*& out = Out(report, "report");
    const OpenModel open(model);
    OwnedBuffer result;
    open->SaveConversation(PathIn(path, path_size), JsonIn(request, request_size, "request"), ReportInto(result));
    out = result.release();
  });
}

lodger_error* lodger_conversation_restore(lodger_model model, const char* path, uint64_t path_size, const char* request,
                                          uint64_t request_size, lodger_buffer** conversation) {
  return Guard([&] {
    lodger_buffer*& out = Out(conversation, "conversation");
    const std::string file = PathIn(path, path_size);
    Json options = JsonIn(request, request_size, "request");
    if (model != 0) {
      out = BufferOf(OpenModel(model)->RestoreConversation(file, std::move(options)).Dump());
    } else if (options == Json(Json::Object())) {
      Progress unwatched;
      out = BufferOf(Json(Json::Object{{"messages", ConversationReader(file, unwatched).messages()}}).Dump());
    } else {
      Fail(ErrorCode::kInvalidArgument, "With no model, there is nothing for a request to choose. Leave it out.");
    }
  });
}

lodger_error* lodger_embed(lodger_model model, const char* request, uint64_t request_size, lodger_stream* stream) {
  return StartStream(Task::kEmbed, model, request, request_size, stream);
}

lodger_error* lodger_rerank(lodger_model model, const char* request, uint64_t request_size, lodger_stream* stream) {
  return StartStream(Task::kRerank, model, request, request_size, stream);
}

lodger_error* lodger_stream_next(lodger_stream stream, int32_t timeout_ms, lodger_buffer** event, int32_t* finished) {
  return Guard([&] {
    if (finished != nullptr) *finished = 0;
    lodger_buffer*& event_out = Out(event, "event");
    int32_t& finished_out = Out(finished, "finished");
    const auto take = [&](const Json& next) { event_out = BufferOf(next.Dump()); };
    finished_out = FindStream(stream)->Next(timeout_ms, take) ? 1 : 0;
  });
}

lodger_error* lodger_stream_values(lodger_stream stream, lodger_buffer** values) {
  return Guard([&] {
    lodger_buffer*& out = Out(values, "values");
    FindStream(stream)->TakeValues([&](std::span<const float> rows) { out = BufferOf(std::as_bytes(rows)); });
  });
}

lodger_error* lodger_stream_cancel(lodger_stream stream) {
  return Guard([&] { FindStream(stream)->Cancel(); });
}

lodger_error* lodger_stream_release(lodger_stream stream) {
  // Another thread may be waiting for an event, and so hold a reference.
  return Guard([&] { RemoveStream(stream)->Abandon(); });
}

lodger_error* lodger_logits(lodger_model model, const int32_t* tokens, uint64_t token_count, uint64_t first,
                            lodger_buffer** logits) {
  return Guard([&] {
    lodger_buffer*& out = Out(logits, "logits");
    OwnedBuffer rows;
    OpenModel(model)->ComputeLogits(TokensIn(tokens, token_count), first, [&](size_t floats) {
      rows = NewBuffer(CheckedMultiply(floats, sizeof(float), "The array of logits"));
      return reinterpret_cast<float*>(ContentsOf(rows));
    });
    out = rows.release();
  });
}

lodger_error* lodger_doctor(lodger_buffer** report) {
  return Guard([&] {
    lodger_buffer*& out = Out(report, "report");
    out = BufferOf(Examine(LODGER_VERSION, InheritsVulkan()).Dump());
  });
}

lodger_error* lodger_bench(lodger_model model, const char* options, uint64_t options_size, lodger_buffer** result) {
  return Guard([&] {
    lodger_buffer*& out = Out(result, "result");
    out = BufferOf(OpenModel(model)->Bench(JsonIn(options, options_size, "options")).Dump());
  });
}

lodger_error* lodger_model_save(lodger_model model, const char* path, uint64_t path_size) {
  return Guard([&] { OpenModel(model)->Save(PathIn(path, path_size)); });
}
