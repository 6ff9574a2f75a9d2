/* Prints the first byte of one of the library's buffers. Given any argument, it frees the buffer first: a planted use
 * after free, which memory tagging must catch. */
#include <lodger/lodger.h>
#include <stdio.h>

int main(int count, char** arguments) {
  static const char request[] =
      "{\"messages\": [{\"role\": \"user\", \"content\": \"a prompt that is long enough to need a block of its own\"}],"
      " \"chat_template\": \"{{ messages[0].content }}\"}";
  const int planted = count > 1;
  lodger_buffer* buffer = NULL;
  (void)arguments;
  if (lodger_render_prompt(0, request, sizeof request - 1, &buffer) != NULL) return 1;
  const volatile unsigned char* data = lodger_buffer_data(buffer);
  if (planted) lodger_buffer_free(buffer);
  printf("read %d\n", data[0]);
  if (!planted) lodger_buffer_free(buffer);
  return 0;
}
