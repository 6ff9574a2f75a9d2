/* Lodger: language models on your own machine.
 *
 * Errors   A function that can fail returns NULL on success, or an error that the caller frees with
 *          lodger_error_free. After a failure its out-parameters are zero. Nothing here aborts, prints, throws or
 *          installs a signal handler.
 * Text     Text is UTF-8, passed as a pointer and a size in bytes; it needs no terminator. Arguments are copied or
 *          finished with before the call returns. Options are a JSON object, and size 0 means "none". An unknown
 *          option is an error. docs/options.md and docs/c-api.md list every option, event and result key.
 * Results  A lodger_buffer belongs to the caller, who frees it with lodger_buffer_free. It outlives its model.
 * Handles  Models and streams are numbers, never 0, and never used twice. A released or made-up handle gives
 *          LODGER_ERROR_INVALID_HANDLE. Any function may be called from any thread, in any order.
 * Lifetime Release drops the caller's reference; a model lives on while one of its streams or calls does. Close stops
 *          all of a model's work, waits, and frees its memory, threads and files at once; the model and its streams
 *          then answer LODGER_ERROR_CLOSED, and still have to be released.
 * Fork     In a forked child the parent's handles give LODGER_ERROR_INVALID_HANDLE, and new models work.
 */
#ifndef LODGER_LODGER_H_
#define LODGER_LODGER_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this header is C. */
#include <stdint.h>

#if defined(_WIN32) && defined(LODGER_BUILDING)
#define LODGER_API __declspec(dllexport)
#elif defined(_WIN32)
#define LODGER_API
#else
#define LODGER_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lodger_error lodger_error;
typedef struct lodger_buffer lodger_buffer;
typedef uint64_t lodger_model;
typedef uint64_t lodger_stream;

enum {
  LODGER_ERROR_INVALID_ARGUMENT = 1, /* an argument, option or request is wrong */
  LODGER_ERROR_NOT_FOUND = 2,        /* a file or folder does not exist */
  LODGER_ERROR_IO = 3,               /* reading or writing failed */
  LODGER_ERROR_BAD_MODEL = 4,        /* the file is damaged, or is not a model */
  LODGER_ERROR_UNSUPPORTED = 5,      /* the input is sound, but needs something that this build lacks */
  LODGER_ERROR_TEMPLATE = 6,         /* the chat template is broken, or refused the messages */
  LODGER_ERROR_CONTEXT_FULL = 7,     /* a prompt or text does not fit in the context */
  LODGER_ERROR_LIMIT = 8,            /* the input is past a limit in docs/limits.md */
  LODGER_ERROR_OUT_OF_MEMORY = 9,
  LODGER_ERROR_CANCELLED = 10,
  LODGER_ERROR_CLOSED = 11,
  LODGER_ERROR_INVALID_HANDLE = 12,
  LODGER_ERROR_INTERNAL = 13,
  LODGER_ERROR_BUSY = 14,            /* the model's queue is full; the same request may succeed later */
  LODGER_ERROR_DEVICE = 15,          /* a GPU or its driver failed; close the model, and open it again */
  LODGER_ERROR_BAD_CONVERSATION = 16 /* the file is damaged, or is not a saved conversation */
};

/* The library's version, such as "0.1.0". The string is static. */
LODGER_API const char* lodger_version(void);

/* ---- Errors and buffers ---- */

/* One of LODGER_ERROR_*; 0 for NULL. */
LODGER_API int32_t lodger_error_code(const lodger_error* error);
/* What went wrong, where, and what to do. Terminated, and valid until the error is freed; "" for NULL. */
LODGER_API const char* lodger_error_message(const lodger_error* error);
/* NULL is allowed. */
LODGER_API void lodger_error_free(lodger_error* error);

/* The contents, aligned for any number type and followed by a zero byte that the size leaves out. */
LODGER_API const void* lodger_buffer_data(const lodger_buffer* buffer);
/* In bytes; 0 for NULL. */
LODGER_API uint64_t lodger_buffer_size(const lodger_buffer* buffer);
/* NULL is allowed. */
LODGER_API void lodger_buffer_free(lodger_buffer* buffer);

/* ---- Models ---- */

/* Opens a GGUF file (or the first part of a split one) or a Hugging Face folder, and checks the loading options.
 * It reads no weights, and succeeds for an architecture that cannot run, so such a model can still be tokenised,
 * rendered and described. */
LODGER_API lodger_error* lodger_model_open(const char* path, uint64_t path_size, const char* options,
                                           uint64_t options_size, lodger_model* model);
/* As lodger_model_open, for one GGUF file that lies in `size` bytes from `offset` of an open regular file, such as an
 * uncompressed asset of an APK. Size 0 reaches to the end, and any offset will do. The descriptor is neither kept nor
 * moved, so the caller may close it at once. Windows gives LODGER_ERROR_UNSUPPORTED. */
LODGER_API lodger_error* lodger_model_open_descriptor(int32_t descriptor, uint64_t offset, uint64_t size,
                                                      const char* options, uint64_t options_size, lodger_model* model);
/* Loads the weights, and returns when they are ready. Calling it again does nothing. The calls that need weights
 * load them if this has not been called. */
LODGER_API lodger_error* lodger_model_load(lodger_model model);
/* How far the load, quantisation or benchmark that another thread is running has come, from 0 to 1. */
LODGER_API lodger_error* lodger_model_progress(lodger_model model, double* fraction);
/* Describes the model as JSON: its contents, the memory it needs, its defaults and, on request, its plan. */
LODGER_API lodger_error* lodger_model_describe(lodger_model model, const char* options, uint64_t options_size,
                                               lodger_buffer** description);
/* Adds a LoRA adapter, which requests can then name. `lora` is JSON: a path, or {"path", "name", "scale"}. It gives the
 * adapter's description. The model's weights, and the replies that are running, do not change. */
LODGER_API lodger_error* lodger_model_add_lora(lodger_model model, const char* lora, uint64_t lora_size,
                                               lodger_buffer** description);
/* Gives back the memory that the model can do without: the state of finished replies, work space, and weights that can
 * be read again from disk. It waits for the current step. Running streams go on, and no result changes. */
LODGER_API lodger_error* lodger_model_trim(lodger_model model);
/* Cancels the model's streams and running calls, a load included, waits for them and frees everything. Closing twice
 * is harmless. */
LODGER_API lodger_error* lodger_model_close(lodger_model model);
/* Ends this handle. Streams of the model go on. */
LODGER_API lodger_error* lodger_model_release(lodger_model model);

/* ---- Text ---- */

enum {
  LODGER_TOKENS_SPECIAL = 1, /* read, or write, the spellings of control tokens */
  LODGER_TOKENS_ADD_BOS = 2  /* lodger_tokenize only: begin with BOS, if the model wants one */
};

/* Gives int32_t ids. `flags` is a sum of LODGER_TOKENS_*. */
LODGER_API lodger_error* lodger_tokenize(lodger_model model, const char* text, uint64_t text_size, uint32_t flags,
                                         lodger_buffer** tokens);
/* Gives the bytes that the ids stand for, which may end inside a character. */
LODGER_API lodger_error* lodger_detokenize(lodger_model model, const int32_t* tokens, uint64_t token_count,
                                           uint32_t flags, lodger_buffer** text);
/* Gives the prompt that the chat template makes of a request. `model` may be 0 if the request has a
 * "chat_template" of its own. */
LODGER_API lodger_error* lodger_render_prompt(lodger_model model, const char* request, uint64_t request_size,
                                              lodger_buffer** prompt);

/* ---- Generating ---- */

/* Starts a reply to a request: OpenAI's chat body, or a "prompt" to continue. A bad request, or a prompt that does
 * not fit, fails here. Streams of one model run together, and on the CPU do not change each other's results. */
LODGER_API lodger_error* lodger_generate(lodger_model model, const char* request, uint64_t request_size,
                                         lodger_stream* stream);
/* Waits for the next event, a JSON object. In a reply, its "text" is the next piece, in whole characters. The last
 * event, and no other, has a "finish_reason"; `*finished` is 1 with it and from then on. `*event` is NULL if
 * `timeout_ms` passed or the last event has been taken. A negative time-out waits for as long as it takes. */
LODGER_API lodger_error* lodger_stream_next(lodger_stream stream, int32_t timeout_ms, lodger_buffer** event,
                                            int32_t* finished);
/* Stops the work. What was generated can still be read, and ends with the finish reason "cancelled". */
LODGER_API lodger_error* lodger_stream_cancel(lodger_stream stream);
/* Ends this handle. Nobody can read the stream any more, so its work stops. */
LODGER_API lodger_error* lodger_stream_release(lodger_stream stream);

/* Runs the ids as one sequence and gives the float logits that follow each of tokens[first] to
 * tokens[token_count - 1]: a row of the vocabulary's size for each. */
LODGER_API lodger_error* lodger_logits(lodger_model model, const int32_t* tokens, uint64_t token_count, uint64_t first,
                                       lodger_buffer** logits);

/* ---- Saved conversations ---- */

/* Writes the "messages" of a chat request to a file, with as much of their state as the model has kept. Give the
 * request's other keys as for the last reply, since tools, a template or an adapter change that state. The file is the
 * old one or the new one, whole, whatever happens. One that is damaged or is no conversation is never replaced. The
 * report is JSON. Streams go on meanwhile. */
LODGER_API lodger_error* lodger_conversation_save(lodger_model model, const char* path, uint64_t path_size,
                                                  const char* request, uint64_t request_size, lodger_buffer** report);
/* Gives a file's "messages" as JSON, and hands their state to the model, so that the next reply need not read them
 * again. If the state does not suit the model, the result says why, and that reply rebuilds it. `request` is that
 * reply's, without messages; only its choice of adapter matters. With `model` 0 it checks the file, and gives only the
 * messages. */
LODGER_API lodger_error* lodger_conversation_restore(lodger_model model, const char* path, uint64_t path_size,
                                                     const char* request, uint64_t request_size,
                                                     lodger_buffer** conversation);

/* ---- Embedding and reranking ---- */

/* Starts on a vector for each text of the request's "input". A bad request, a text that does not fit, or a model with
 * another task fails here. The stream's events say how many texts are "done", and the last one counts their tokens.
 * A vector does not depend on the other texts. */
LODGER_API lodger_error* lodger_embed(lodger_model model, const char* request, uint64_t request_size,
                                      lodger_stream* stream);
/* As lodger_embed, with one number for each of the request's "documents": how well it answers the "query". */
LODGER_API lodger_error* lodger_rerank(lodger_model model, const char* request, uint64_t request_size,
                                       lodger_stream* stream);
/* Takes the floats of the texts that are done and have not been taken: a whole row for each, in the request's order.
 * It does not wait. Call it after each event, or once after the last. */
LODGER_API lodger_error* lodger_stream_values(lodger_stream stream, lodger_buffer** values);

/* ---- Tools ---- */

/* Describes this build and this machine as JSON, tests each device, and lists what is wrong and how to fix it. */
LODGER_API lodger_error* lodger_doctor(lodger_buffer** report);
/* Measures prompt and generation speed, and gives the result as JSON. */
LODGER_API lodger_error* lodger_bench(lodger_model model, const char* options, uint64_t options_size,
                                      lodger_buffer** result);
/* Writes the model as a standard GGUF file, quantised as its "quant" loading option says. The file appears whole or
 * not at all. */
LODGER_API lodger_error* lodger_model_save(lodger_model model, const char* path, uint64_t path_size);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif /* LODGER_LODGER_H_ */
