package lodger.checks;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Copies the two libraries of each CMake build into a folder named after the platform that their headers state. */
final class DesktopLibraries {
  private static final String C_LIBRARY = "lib(c|m|dl|pthread|rt)\\.so\\.\\d|ld-linux.*";

  private DesktopLibraries() {}

  static List<String> collect(List<Path> builds, Path out) throws IOException {
    List<String> problems = new ArrayList<>();
    Map<Path, Path> sources = new TreeMap<>();
    for (Path build : builds) {
      boolean windows = Files.exists(build.resolve("bin/lodger_jni.dll"));
      String expected = null;
      for (String name : List.of("lodger", "lodger_jni")) {
        Path file = build.resolve(windows ? "bin/" + name + ".dll" : "lib/lib" + name + ".so");
        try {
          if (!Files.exists(file)) throw new IOException("is missing. `make kotlin` builds it");
          String platform = windows ? windowsPlatform(file) : linuxPlatform(file, name.endsWith("_jni"));
          if (expected != null && !platform.equals(expected)) throw new IOException("is not for " + expected);
          expected = platform;
          Path other = sources.put(out.resolve(platform).resolve(file.getFileName()), file);
          if (other != null) throw new IOException("is for the same platform as " + other + ". Name only one of them");
        } catch (IOException error) {
          problems.add(file + " " + error.getMessage() + ".");
        }
      }
    }
    if (!problems.isEmpty()) return problems;
    for (Map.Entry<Path, Path> entry : sources.entrySet()) {
      Files.createDirectories(entry.getKey().getParent());
      Files.copy(entry.getValue(), entry.getKey());
    }
    return problems;
  }

  private static String linuxPlatform(Path file, boolean bridge) throws IOException {
    Elf elf = new Elf(file);
    List<String> problems = new ArrayList<>(elf.exportProblems(bridge));
    for (String library : elf.needed) {
      if (!library.matches(C_LIBRARY)) problems.add("needs " + library + ", which is not part of glibc");
    }
    if (elf.machine != Elf.X86_64 && elf.machine != Elf.AARCH64) problems.add("is for neither x86-64 nor AArch64");
    if (!problems.isEmpty()) throw new IOException(String.join(", and ", problems));
    return elf.machine == Elf.X86_64 ? "linux-x86_64" : "linux-aarch64";
  }

  private static String windowsPlatform(Path file) throws IOException {
    ByteBuffer bytes = ByteBuffer.wrap(Files.readAllBytes(file)).order(ByteOrder.LITTLE_ENDIAN);
    int header = bytes.limit() >= 64 ? bytes.getInt(60) : -1;
    boolean isPe = header > 0 && header < bytes.limit() - 6 && bytes.getInt(header) == 0x4550;
    if (!isPe || bytes.getShort(header + 4) != (short) 0x8664) throw new IOException("is not an x86-64 DLL");
    return "windows-x86_64";
  }
}
