/* Asks a model one question, and prints each event of the reply as a line of JSON.
 *
 *   chat MODEL [REQUEST]
 */
#include <lodger/lodger.h>
#include <stdio.h>
#include <string.h>

static lodger_error* PrintEvents(lodger_stream stream) {
  int32_t finished = 0;
  while (!finished) {
    lodger_buffer* event = NULL;
    lodger_error* error = lodger_stream_next(stream, -1, &event, &finished);
    if (error) return error;
    puts((const char*)lodger_buffer_data(event));
    fflush(stdout);
    lodger_buffer_free(event);
  }
  return NULL;
}

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    fprintf(stderr, "usage: %s MODEL [REQUEST]\n", argv[0]);
    return 2;
  }
  const char* request =
      "{\"messages\": [{\"role\": \"user\", \"content\": \"Name three rivers.\"}], \"max_tokens\": 64}";
  if (argc == 3) request = argv[2];

  lodger_model model = 0;
  lodger_stream stream = 0;
  lodger_error* error = lodger_model_open(argv[1], strlen(argv[1]), NULL, 0, &model);
  if (!error) error = lodger_model_load(model);
  if (!error) error = lodger_generate(model, request, strlen(request), &stream);
  if (!error) error = PrintEvents(stream);

  if (stream) lodger_error_free(lodger_stream_release(stream));
  if (model) lodger_error_free(lodger_model_release(model));
  if (!error) return 0;
  fprintf(stderr, "%s\n", lodger_error_message(error));
  lodger_error_free(error);
  return 1;
}
