/* A program written against version 0.1, which calls each of its functions. Like the header beside it, it never
 * changes.
 *
 * It runs in a folder that test_abi.py has filled. It checks what the header promises, and leaves in files the results
 * that take an oracle to check.
 */
#include <fcntl.h>
#include <lodger/lodger.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEXT(text) text, strlen(text)
#define CHECK(condition) Check(condition, #condition, __LINE__)
#define GIVES(code, call) Gives(code, call, __LINE__)
#define OK(call) GIVES(0, call)

#define QUESTION "{\"role\": \"user\", \"content\": \"Hi\"}"
#define ANSWER "{\"role\": \"assistant\", \"content\": \"Hello\"}"
#define ENDLESS "{\"prompt\": \"the\", \"ignore_eos\": true}"

enum { kPadding = 4099, kDimensions = 72 };

static void Check(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "client.c:%d: %s\n", line, what);
  exit(1);
}

static void Gives(int32_t code, lodger_error* error, int line) {
  const char* message = lodger_error_message(error);
  Check(lodger_error_code(error) == code, error ? message : "there was no error", line);
  Check((message[0] != 0) == (code != 0), "only an error has a message", line);
  lodger_error_free(error);
}

/* Appends the buffer and `end` to a file, and frees the buffer. */
static void Keep(const char* name, lodger_buffer* buffer, const char* end) {
  const char* data = lodger_buffer_data(buffer);
  const uint64_t size = lodger_buffer_size(buffer);
  FILE* file = fopen(name, "ab");
  CHECK(data[size] == 0 && (uintptr_t)data % sizeof(double) == 0);
  CHECK(file && fwrite(data, 1, size, file) == size && fputs(end, file) >= 0 && fclose(file) == 0);
  lodger_buffer_free(buffer);
}

static void KeepEvents(const char* name, lodger_stream stream) {
  lodger_buffer* event = NULL;
  int32_t finished = 0;
  while (!finished) {
    OK(lodger_stream_next(stream, -1, &event, &finished));
    CHECK(finished == (strstr(lodger_buffer_data(event), "\"finish_reason\"") != NULL));
    Keep(name, event, "\n");
  }
  OK(lodger_stream_next(stream, 0, &event, &finished));
  CHECK(event == NULL && finished == 1);
}

static void KeepReply(const char* name, lodger_model model, const char* request) {
  lodger_stream stream = 0;
  OK(lodger_generate(model, TEXT(request), &stream));
  KeepEvents(name, stream);
  OK(lodger_stream_release(stream));
}

static lodger_model Open(const char* path, const char* options) {
  lodger_model model = 0;
  OK(lodger_model_open(TEXT(path), TEXT(options), &model));
  CHECK(model != 0);
  return model;
}

static void UseText(lodger_model model) {
  lodger_buffer* tokens = NULL;
  lodger_buffer* result = NULL;
  OK(lodger_tokenize(model, "the rain</s>, and what the size leaves out", 12, LODGER_TOKENS_SPECIAL, &tokens));
  const int32_t* ids = lodger_buffer_data(tokens);
  const uint64_t count = lodger_buffer_size(tokens) / sizeof *ids;
  OK(lodger_detokenize(model, ids, count, LODGER_TOKENS_SPECIAL, &result));
  CHECK(strcmp(lodger_buffer_data(result), "the rain</s>") == 0);
  lodger_buffer_free(result);
  OK(lodger_detokenize(model, ids, count, 0, &result));
  CHECK(strcmp(lodger_buffer_data(result), "the rain") == 0);
  lodger_buffer_free(result);
  OK(lodger_logits(model, ids, count, 2, &result));
  Keep("logits", result, "");
  Keep("tokens", tokens, "");

  OK(lodger_tokenize(model, TEXT("the rain"), LODGER_TOKENS_ADD_BOS, &tokens));
  Keep("tokens-with-bos", tokens, "");
  OK(lodger_render_prompt(model, TEXT("{\"messages\": [" QUESTION "]}"), &result));
  Keep("prompt", result, "");
}

static void UseConversations(lodger_model model) {
  lodger_buffer* result = NULL;
  KeepReply("chat", model, "{\"messages\": [" QUESTION "], \"max_tokens\": 4, \"temperature\": 0}");
  OK(lodger_conversation_save(model, TEXT("saved.chat"), TEXT("{\"messages\": [" QUESTION ", " ANSWER "]}"), &result));
  Keep("saved", result, "");
  OK(lodger_model_trim(model));
  KeepReply("chat-after-trim", model, "{\"messages\": [" QUESTION "], \"max_tokens\": 4, \"temperature\": 0}");
  OK(lodger_model_trim(model));
  OK(lodger_conversation_restore(model, TEXT("saved.chat"), NULL, 0, &result));
  Keep("restored", result, "");
  GIVES(LODGER_ERROR_BAD_CONVERSATION, lodger_conversation_restore(0, TEXT("prompt"), NULL, 0, &result));
  CHECK(result == NULL);
}

static void UseTools(lodger_model model) {
  lodger_buffer* result = NULL;
  OK(lodger_model_describe(model, TEXT("{\"brief\": true}"), &result));
  Keep("description", result, "");
  OK(lodger_bench(model, TEXT("{\"prompt\": 8, \"generate\": 2, \"repeat\": 1}"), &result));
  Keep("bench", result, "");
  OK(lodger_doctor(&result));
  Keep("doctor", result, "");
  OK(lodger_model_add_lora(model, TEXT("{\"path\": \"adapter\", \"name\": \"poet\"}"), &result));
  Keep("adapter-description", result, "");
  KeepReply("adapted", model,
            "{\"messages\": [" QUESTION "], \"max_tokens\": 4, \"temperature\": 0, \"lora\": \"poet\"}");
}

/* Saves the model, and opens it again from the middle of another file. */
static void UseFiles(lodger_model model) {
  OK(lodger_model_save(model, TEXT("saved.gguf")));
  FILE* saved = fopen("saved.gguf", "rb");
  FILE* archive = fopen("archive", "wb");
  CHECK(saved && archive && fseek(archive, kPadding, SEEK_SET) == 0);
  uint64_t size = 0;
  for (int byte = 0; (byte = fgetc(saved)) != EOF; ++size) fputc(byte, archive);
  CHECK(fputs("more", archive) >= 0 && fclose(archive) == 0 && fclose(saved) == 0);

  const int descriptor = open("archive", O_RDONLY);
  lodger_model inside = 0;
  GIVES(LODGER_ERROR_BAD_MODEL, lodger_model_open_descriptor(descriptor, kPadding, size / 2, NULL, 0, &inside));
  OK(lodger_model_open_descriptor(descriptor, kPadding, size, TEXT("{\"threads\": 1}"), &inside));
  CHECK(close(descriptor) == 0);
  KeepReply("chat-from-archive", inside, "{\"messages\": [" QUESTION "], \"max_tokens\": 4, \"temperature\": 0}");
  OK(lodger_model_release(inside));
}

/* The request has three texts, of which the first and the last are the same. */
static void UseEncoder(const char* path, lodger_error* (*start)(lodger_model, const char*, uint64_t, lodger_stream*),
                       const char* request, uint64_t dimensions) {
  const lodger_model model = Open(path, "");
  lodger_stream stream = 0;
  lodger_buffer* values = NULL;
  OK(start(model, TEXT(request), &stream));
  OK(lodger_model_release(model)); /* the stream keeps it alive */
  KeepEvents("encoded", stream);
  OK(lodger_stream_values(stream, &values));
  const float* rows = lodger_buffer_data(values);
  const uint64_t row_size = dimensions * sizeof *rows;
  CHECK(lodger_buffer_size(values) == 3 * row_size);
  CHECK(memcmp(rows, rows + dimensions, row_size) != 0 && memcmp(rows, rows + 2 * dimensions, row_size) == 0);
  lodger_buffer_free(values);
  OK(lodger_stream_release(stream));
}

static void MeetErrors(lodger_model model) {
  lodger_model other = 1;
  lodger_stream stream = 0;
  GIVES(LODGER_ERROR_NOT_FOUND, lodger_model_open(TEXT("absent.gguf"), NULL, 0, &other));
  CHECK(other == 0);
  GIVES(LODGER_ERROR_INVALID_ARGUMENT, lodger_generate(model, TEXT("{"), &stream));
  GIVES(LODGER_ERROR_UNSUPPORTED, lodger_generate(model, TEXT("{\"prompt\": \"a\", \"suffix\": \"b\"}"), &stream));
  GIVES(LODGER_ERROR_TEMPLATE,
        lodger_generate(model, TEXT("{\"messages\": [" QUESTION "], \"chat_template\": \"{% if\"}"), &stream));
  other = Open("model", "{\"context\": 2}");
  GIVES(LODGER_ERROR_CONTEXT_FULL, lodger_generate(other, TEXT("{\"prompt\": [1, 2, 3]}"), &stream));
  OK(lodger_model_release(other));
}

static void End(lodger_model model) {
  lodger_stream stream = 0;
  OK(lodger_generate(model, TEXT(ENDLESS), &stream));
  OK(lodger_stream_cancel(stream));
  KeepEvents("cancelled", stream);
  OK(lodger_stream_release(stream));
  GIVES(LODGER_ERROR_INVALID_HANDLE, lodger_stream_cancel(stream));

  OK(lodger_model_close(model));
  OK(lodger_model_close(model));
  GIVES(LODGER_ERROR_CLOSED, lodger_model_load(model));
  OK(lodger_model_release(model));
  GIVES(LODGER_ERROR_INVALID_HANDLE, lodger_model_release(model));
}

int main(void) {
  CHECK(lodger_buffer_size(NULL) == 0);
  lodger_buffer_free(NULL);

  const lodger_model model = Open("model", "{\"threads\": 1, \"context\": 100000}");
  double fraction = -1;
  OK(lodger_model_progress(model, &fraction));
  CHECK(fraction == 0);
  OK(lodger_model_load(model));
  OK(lodger_model_progress(model, &fraction));
  CHECK(fraction == 1);

  UseText(model);
  UseConversations(model);
  UseFiles(model);
  UseTools(model);
  UseEncoder("embedder", lodger_embed, "{\"input\": [\"a dog\", \"the sea\", \"a dog\"]}", kDimensions);
  UseEncoder("reranker", lodger_rerank, "{\"query\": \"pets\", \"documents\": [\"a dog\", \"the sea\", \"a dog\"]}", 1);
  MeetErrors(model);
  End(model);
  puts(lodger_version());
  return 0;
}
