package lodger.checks;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;

/** Whether a folder laid out as ABI/libNAME.so holds exactly Lodger's libraries, in a form that Android can load. */
final class AndroidLibraries {
  private static final int PAGE_BYTES = 16384;
  private static final Map<String, Integer> MACHINES = Map.of("arm64-v8a", Elf.AARCH64, "x86_64", Elf.X86_64);
  private static final Set<String> SYSTEM_LIBRARIES = Set.of("libc.so", "libm.so", "libdl.so", "liblog.so");

  private AndroidLibraries() {}

  static List<String> check(Path folder) throws IOException {
    Set<Path> unexpected = new TreeSet<>();
    try (Stream<Path> files = Files.walk(folder)) {
      files.filter(Files::isRegularFile).forEach(unexpected::add);
    }
    List<String> problems = new ArrayList<>();
    for (String abi : new TreeSet<>(MACHINES.keySet())) {
      for (String name : List.of("liblodger.so", "liblodger_jni.so")) {
        Path file = folder.resolve(abi).resolve(name);
        List<String> found = unexpected.remove(file) ? problemsOf(file, MACHINES.get(abi)) : List.of("is missing");
        found.forEach(problem -> problems.add(abi + "/" + name + " " + problem + "."));
      }
    }
    unexpected.forEach(file -> problems.add(folder.relativize(file) + " does not belong in the package."));
    return problems;
  }

  private static List<String> problemsOf(Path file, int machine) {
    Elf elf;
    try {
      elf = new Elf(file);
    } catch (IOException error) {
      return List.of(error.getMessage());
    }
    String name = file.getFileName().toString();
    List<String> problems = new ArrayList<>(elf.exportProblems(name.contains("_jni")));
    if (elf.machine != machine) problems.add("is for another processor");
    if (elf.alignment < PAGE_BYTES) problems.add("is aligned to " + elf.alignment + " bytes, not to 16 KB pages");
    if (!elf.soname.equals(name)) problems.add("has the soname \"" + elf.soname + "\", not its own name");
    for (String library : elf.needed) {
      if (!SYSTEM_LIBRARIES.contains(library)) problems.add("needs " + library + ", which Android does not have");
    }
    return problems;
  }
}
