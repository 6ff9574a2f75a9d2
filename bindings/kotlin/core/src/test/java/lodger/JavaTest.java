package lodger;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.junit.rules.Timeout;

public class JavaTest {
  @Rule public final Timeout timeout = Timeout.seconds(120);
  @Rule public final TemporaryFolder folder = new TemporaryFolder();

  private final ModelSource source = ModelSource.of(SupportKt.getFirst());

  private static void await(BooleanSupplier condition) throws InterruptedException {
    while (!condition.getAsBoolean()) Thread.sleep(20);
  }

  @Test
  public void textsCanBeEmbeddedAndRerankedFromJava() throws Exception {
    try (AsyncModel model = AsyncLodger.load(ModelSource.of(new File(SupportKt.getModels(), "bert-first"))).get()) {
      float[] vector = model.embed(List.of("a"), options -> options.setPromptName("")).get().getVectors().get(0);
      assertArrayEquals(vector, model.embedTokens(List.of(model.tokenize("a").get())).get().getVectors().get(0), 0);
    }
    try (AsyncModel model = AsyncLodger.load(ModelSource.of(new File(SupportKt.getModels(), "bert-rerank"))).get()) {
      Ranking ranking = model.rerank("a", List.of("b", "c ".repeat(200)), options -> options.setTruncate(true)).get();
      assertEquals(List.of(5, 128), ranking.getUsage().getTokenCounts());
    }
  }

  @Test
  public void everyCallCanBeMadeFromJava() throws Exception {
    try (AsyncModel model = AsyncLodger.load(source, options -> options.setContextSize(200)).get()) {
      StringBuilder streamed = new StringBuilder();
      Piece reply =
          model.chat("Hi 🙂", options -> options.setMaxTokens(9), piece -> streamed.append(piece.getText())).get();
      assertEquals(streamed.toString(), reply.getText());

      String prompt = model.renderPrompt(List.of(Message.user("Hi 🙂"))).get();
      List<Integer> ids = model.tokenize(prompt, true, true).get();
      assertEquals(prompt, model.detokenize(ids, true).get());
      assertEquals(reply.getTokens(), model.complete(ids, options -> options.setMaxTokens(9)).get().getTokens());
      assertEquals(2, model.logits(ids, ids.size() - 2).get().size());

      AsyncConversation chat = model.conversation();
      chat.chat("Hi 🙂", options -> options.setMaxTokens(9)).get();
      assertEquals(List.of(Message.user("Hi 🙂"), Message.assistant(reply.getText())), chat.getMessages());

      assertEquals(200, model.describe().get().getContextSize());
      assertTrue(model.bench(options -> options.setPrompt(8)).get().getPromptTokensPerSecond() > 0);
      File saved = new File(folder.getRoot(), "saved.gguf");
      model.save(saved).get();
      assertEquals("gguf", AsyncLodger.describe(ModelSource.of(saved)).get().getFormat());
      model.trim().get();
      model.unload().get();
      Throwable cause = assertThrows(ExecutionException.class, model.chat("Late")::get).getCause();
      assertEquals(LodgerException.Unloaded.class, cause.getClass());
    }
    assertTrue(AsyncLodger.doctor().get().getOk());
    try (MockServer server = new MockServer()) {
      assertEquals(300_000, AsyncLodger.download(server.getUrl(), new File(folder.getRoot(), "a")).get().length());
    }
  }

  @Test
  public void schemasAndToolsAreGivenAsText() throws Exception {
    String schema = "{\"type\": \"object\", \"properties\": {\"n\": {\"const\": 7}}, \"required\": [\"n\"]}";
    try (AsyncModel model = AsyncLodger.load(source).get()) {
      assertEquals("7", model.chat("Go.", options -> options.setSchema("{\"const\": 7}")).get().getText());

      AsyncConversation chat = model.conversation();
      Consumer<ChatOptions> calling = options -> {
        options.setTools(List.of(new Tool("count", "Counts.", schema)));
        options.setToolChoice("count");
      };
      ToolCall call = chat.chat("Go.", calling).get().getToolCalls().get(0);
      assertEquals("{\"n\":7}", call.getArguments().replaceAll("\\s", ""));
      chat.chat(List.of(Message.toolResult(call.getId(), "Done.")), calling).get();
      assertEquals(call.getId(), chat.getMessages().get(2).getToolCallId());
    }
  }

  @Test
  public void turnsTakePlaceInTheOrderOfTheCalls() throws Exception {
    try (AsyncModel model = AsyncLodger.load(source).get()) {
      AsyncConversation chat = model.conversation();
      Thread caller = Thread.currentThread();
      List<CompletableFuture<Piece>> replies = new ArrayList<>();
      for (int turn = 0; turn < 40; turn++) {
        replies.add(chat.chat(
            "" + turn, options -> options.setMaxTokens(1), piece -> assertNotSame(caller, Thread.currentThread())));
      }
      for (int turn = 0; turn < replies.size(); turn++) {
        replies.get(turn).get();
        assertEquals("" + turn, chat.getMessages().get(2 * turn).getContent());
      }
    }
  }

  @Test
  public void cancellingTheFutureStopsTheReply() throws Exception {
    try (AsyncModel model = AsyncLodger.load(source, options -> options.setContextSize(1 << 20)).get()) {
      CompletableFuture<Thread> callback = new CompletableFuture<>();
      CompletableFuture<Piece> reply = model.chat(
          "Go on.", options -> options.setIgnoreEos(true), piece -> callback.complete(Thread.currentThread()));
      assertNotSame(Thread.currentThread(), callback.get(60, SECONDS));
      assertFalse(SupportKt.isIdle());
      assertTrue(reply.cancel(true));
      await(SupportKt::isIdle);
    }
  }

  @Test
  public void aCancelledLoadOrUnloadStillFreesTheModel() throws Exception {
    File file = folder.newFile();
    Files.write(file.toPath(), Files.readAllBytes(SupportKt.getFirst().toPath()));
    CompletableFuture<CompletableFuture<AsyncModel>> load = new CompletableFuture<>();
    load.complete(AsyncLodger.load(ModelSource.of(file), options -> {}, fraction -> load.join().cancel(true)));
    await(() -> load.join().isCancelled() && !SupportKt.isMapped(file));

    AsyncModel model = AsyncLodger.load(ModelSource.of(file)).get();
    assertTrue(SupportKt.isMapped(file));
    model.unload().cancel(true);
    await(() -> !SupportKt.isMapped(file));
    assertThrows(ExecutionException.class, model.describe()::get);
  }
}
