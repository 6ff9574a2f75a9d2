package lodger.checks;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.codehaus.mojo.animal_sniffer.SignatureBuilder;
import org.codehaus.mojo.animal_sniffer.SignatureChecker;
import org.codehaus.mojo.animal_sniffer.logging.Logger;
import org.codehaus.mojo.animal_sniffer.logging.PrintWriterLogger;

/** Whether compiled classes use only what an Animal Sniffer signature, their dependencies and they themselves have. */
final class ApiLevel {
  private ApiLevel() {}

  static List<String> check(Path signature, File[] classes, File[] dependencies) throws IOException {
    if (classes.length == 0) return List.of("There are no classes to check.");
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    Logger logger = new PrintWriterLogger(new PrintStream(log, true, StandardCharsets.UTF_8));

    // Our own classes join the signature. Ignoring them instead would hide what they inherit from the framework.
    ByteArrayOutputStream known = new ByteArrayOutputStream();
    try (InputStream platform = Files.newInputStream(signature)) {
      SignatureBuilder builder = new SignatureBuilder(new InputStream[] {platform}, known, logger);
      builder.process(dependencies);
      builder.process(classes);
      builder.close();
    }
    log.reset();

    SignatureChecker checker = new SignatureChecker(new ByteArrayInputStream(known.toByteArray()), Set.of(), logger);
    checker.setSourcePath(List.of());
    checker.process(classes);
    if (!checker.isSignatureBroken()) return List.of();
    return log.toString(StandardCharsets.UTF_8).lines().collect(Collectors.toList());
  }
}
