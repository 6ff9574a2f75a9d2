#include "runtime/model.h"

#include <new>

#include "runtime/model_parts.h"

namespace lodger {

Model::Model(const ModelSource& source, const Json& options, bool inherits_vulkan)
    : parts_(std::make_unique<ModelParts>(source, options, inherits_vulkan)) {}

Model::~Model() { Close(); }

Model::Call::Call(Model& model) : model_(model) {
  const std::lock_guard lock(model.mutex_);
  model.RequireOpen();
  ++model.calls_;
}

Model::Call::~Call() {
  const std::lock_guard lock(model_.mutex_);
  if (--model_.calls_ == 0) model_.idle_.notify_all();
}

void Model::Close() noexcept {
  std::unique_lock lock(mutex_);
  closed_ = true;
  if (parts_) parts_->Cancel();
  idle_.wait(lock, [&] { return calls_ == 0; });
  parts_.reset();  // under the lock, so that a second Close also waits until everything is freed
}

void Model::RequireOpen() const {
  if (closed_) Fail(ErrorCode::kClosed, "The model has been closed. Open it again to use it.");
}

Stream::Stream(std::shared_ptr<Model> model, Task task, const Json& request) : model_(std::move(model)) {
  const Model::Call call(*model_);
  if (task == Task::kGenerate) {
    generation_ = call->Generate(request);
  } else {
    pooled_ = call->Pool(task, request);
  }
}

bool Stream::Next(int32_t timeout_ms, const std::function<void(const Json&)>& take) {
  model_->RequireOpen();
  if (lost_an_event_) throw std::bad_alloc();
  try {
    const StreamEvent next = generation_ ? generation_->Next(timeout_ms) : pooled_->Next(timeout_ms);
    if (next.event) take(*next.event);
    return next.finished;
  } catch (const Error&) {
    model_->RequireOpen();  // closing is what ended the wait
    throw;
  } catch (const std::bad_alloc&) {
    lost_an_event_ = true;
    Abandon();
    throw;
  }
}

void Stream::TakeValues(const std::function<void(std::span<const float>)>& take) {
  model_->RequireOpen();
  if (!pooled_) Fail(ErrorCode::kInvalidArgument, "A reply has no values. Only a stream that embeds or reranks has.");
  pooled_->TakeValues(take);
}

void Stream::Cancel() {
  model_->RequireOpen();
  Abandon();
}

void Stream::Abandon() noexcept {
  if (generation_) generation_->Cancel();
  if (pooled_) pooled_->Cancel();
}

}  // namespace lodger
