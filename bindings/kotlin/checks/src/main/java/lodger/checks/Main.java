package lodger.checks;

import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/** What the build checks before it packages anything. Prints the problems, and exits with 1 if there are any. */
public final class Main {
  private static final String USAGE =
      "Usage: android FOLDER | desktop OUT BUILD... | api-level SIGNATURE CLASSES DEPENDENCIES";

  private Main() {}

  public static void main(String[] arguments) throws IOException {
    List<String> problems = run(Arrays.asList(arguments));
    problems.forEach(System.err::println);
    System.exit(problems.isEmpty() ? 0 : 1);
  }

  private static List<String> run(List<String> arguments) throws IOException {
    if (arguments.size() < 2) return List.of(USAGE);
    Path first = Path.of(arguments.get(1));
    List<String> rest = arguments.subList(2, arguments.size());
    switch (arguments.get(0)) {
      case "android":
        return AndroidLibraries.check(first);
      case "desktop":
        return DesktopLibraries.collect(rest.stream().map(Path::of).collect(Collectors.toList()), first);
      case "api-level":
        return rest.size() == 2 ? ApiLevel.check(first, split(rest.get(0)), split(rest.get(1))) : List.of(USAGE);
      default:
        return List.of(USAGE);
    }
  }

  private static File[] split(String classPath) {
    return Arrays.stream(classPath.split(File.pathSeparator)).map(File::new).filter(File::exists).toArray(File[]::new);
  }
}
