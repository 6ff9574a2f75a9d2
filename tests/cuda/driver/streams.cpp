// Streams, events and capture. Work is done as late as it may be: when something waits for it.
#include "cuda/driver/state.h"

using namespace lodger::stand_in;

namespace {

// A stream that work may be put on or waited for. Capture is there for the host's sake, and records nothing.
std::shared_ptr<Stream> OpenStream(CUstream handle) {
  Require(handle != nullptr, CUDA_ERROR_NOT_SUPPORTED, "the default stream is the host's");
  auto stream = Find<Stream>(handle);
  RequireCurrent(*stream);
  if (stream->capture) stream->capture->invalidated = true;
  Require(!stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
  return stream;
}

void WaitFor(const std::weak_ptr<Stream>& weak, uint64_t launch) {
  if (const auto stream = weak.lock()) RunUntil(*stream, launch);
  Require(TheDriver().sticky == CUDA_SUCCESS, TheDriver().sticky);
}

std::shared_ptr<Executable> RunnableOn(CUgraphExec handle, const Stream& stream) {
  auto executable = Find<Executable>(handle, CUDA_ERROR_INVALID_VALUE);
  for (const Node& node : executable->nodes) {
    Require(node.context == stream.context, CUDA_ERROR_INVALID_VALUE, "the graph was made in another context");
  }
  return executable;
}

}  // namespace

void lodger::stand_in::RunUntil(Stream& stream, uint64_t launch) {
  while (stream.launched - stream.pending.size() < launch) {
    const Stream::Launch next = std::move(stream.pending.front());
    stream.pending.erase(stream.pending.begin());
    if (next.fails && TheDriver().sticky == CUDA_SUCCESS) TheDriver().sticky = CUDA_ERROR_LAUNCH_FAILED;
    RunNodes(next.executable->nodes);
  }
}

void lodger::stand_in::RequireNoCapture() {
  const CUstreamCaptureMode mode = ThisThread().capture_mode;
  if (mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  bool safe = true;
  for (const auto& [handle, object] : TheDriver().objects) {
    const auto* stream = dynamic_cast<Stream*>(object.get());
    if (!stream || !stream->capture) continue;
    Stream::Capture& capture = *stream->capture;
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    capture.invalidated |= forbids;
    safe &= !forbids;
  }
  Require(safe, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call has ruined a capture");
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return Call(__func__, Needs::kContext, [&] {
    RequireGiven(handle);
    Require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "the flags are wrong");
    Allocating();
    const auto stream = std::make_shared<Stream>();
    stream->context = &Current();
    stream->pending.reserve(64);  // so that tests which count the process's allocations see none in a launch
    Current().streams.push_back(stream);
    Give(handle, stream);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    OpenStream(stream);
    Forget(stream);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return Call(__func__, Needs::kContext, [&] {
    const auto stream = OpenStream(handle);
    RequireNoCapture();
    WaitFor(stream, stream->launched);
  });
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] { RunnableOn(executable, *OpenStream(stream)); });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return Call(__func__, Needs::kContext, [&] {
    const auto stream = OpenStream(stream_handle);
    const auto executable = RunnableOn(handle, *stream);
    // A graph's launches are in order, even on different streams.
    if (executable->last_stream.lock() != stream) WaitFor(executable->last_stream, executable->last_launch);
    stream->pending.push_back({executable, IsDue(TheDriver().settings.fail_launch)});
    executable->last_stream = stream;
    executable->last_launch = ++stream->launched;
    ++TheDriver().counts.graph_launches;
  });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return Call(__func__, Needs::kContext, [&] {
    RequireGiven(handle);
    Require(flags < CU_EVENT_INTERPROCESS, CUDA_ERROR_INVALID_VALUE, "the flags are wrong");
    Allocating();
    const auto event = std::make_shared<Event>();
    event->context = &Current();
    Give(handle, event);
  });
}

CUresult cuEventDestroy(CUevent event) {
  return Call(__func__, Needs::kContext, [&] {
    RequireCurrent(*Find<Event>(event));
    Forget(event);
  });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return Call(__func__, Needs::kContext, [&] {
    const auto event = Find<Event>(handle);
    const auto stream = OpenStream(stream_handle);
    Require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE, "the event and the stream differ in context");
    event->stream = stream;
    event->launch = stream->launched;
    event->queried = false;
  });
}

// Work that is still to do is found unfinished once, and finished after that, so that polling ends.
CUresult cuEventQuery(CUevent handle) {
  return Call(__func__, Needs::kHealth, [&] {
    const auto event = Find<Event>(handle);
    RequireNoCapture();
    const auto stream = event->stream.lock();
    const bool done = !stream || stream->launched - stream->pending.size() >= event->launch;
    Require(std::exchange(event->queried, true) || done, CUDA_ERROR_NOT_READY);
    WaitFor(stream, event->launch);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return Call(__func__, Needs::kContext, [&] {
    const auto event = Find<Event>(handle);
    RequireNoCapture();
    WaitFor(event->stream, event->launch);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Call(__func__, Needs::kInit, [&] {
    Require(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE, "there is no such mode");
    std::swap(*mode, ThisThread().capture_mode);
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return Call(__func__, Needs::kContext, [&] {
    OpenStream(stream)->capture = std::make_unique<Stream::Capture>(Stream::Capture{mode, std::this_thread::get_id()});
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return Call(__func__, Needs::kContext, [&] {
    RequireGiven(graph);
    *graph = nullptr;
    const auto capture = std::move(Find<Stream>(handle)->capture);
    Require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    Require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    Require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    Give(graph, std::make_shared<Graph>());
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
