package lodger.checks;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/** What a loader reads of a 64-bit little-endian ELF shared object. The offsets are those of elf(5). */
final class Elf {
  static final int X86_64 = 62;
  static final int AARCH64 = 183;

  private static final int PT_LOAD = 1;
  private static final int SHT_DYNAMIC = 6;
  private static final int SHT_DYNSYM = 11;
  private static final int DT_NEEDED = 1;
  private static final int DT_SONAME = 14;

  final int machine;
  final List<String> needed = new ArrayList<>();
  final List<String> exports = new ArrayList<>();
  String soname = "";
  long alignment = Long.MAX_VALUE;

  private final ByteBuffer bytes;

  /** Throws IOException if the file is anything else. */
  Elf(Path file) throws IOException {
    bytes = ByteBuffer.wrap(Files.readAllBytes(file)).order(ByteOrder.LITTLE_ENDIAN);
    try {
      if (bytes.getInt(0) != 0x464c457f || bytes.getShort(4) != 0x0102 || bytes.getShort(16) != 3) {
        throw new IOException("is not a 64-bit ELF shared library");
      }
      machine = bytes.getShort(18);
      for (int index = 0; index < bytes.getShort(56); index++) {
        int segment = offsetAt(32) + index * 56;
        if (bytes.getInt(segment) == PT_LOAD) alignment = Math.min(alignment, bytes.getLong(segment + 48));
      }
      for (int index = 0; index < bytes.getShort(60); index++) readSection(section(index));
    } catch (IndexOutOfBoundsException | ArithmeticException error) {
      throw new IOException("is cut short or damaged", error);
    }
  }

  /** Each of Lodger's two libraries exports names with one prefix, and nothing else. */
  List<String> exportProblems(boolean bridge) {
    String prefix = bridge ? "Java_lodger_" : "lodger_";
    List<String> strays = exports.stream().filter(name -> !name.startsWith(prefix)).collect(Collectors.toList());
    if (strays.size() == exports.size()) return List.of("exports nothing named " + prefix + "*");
    if (strays.isEmpty()) return List.of();
    return List.of("exports other names, such as " + strays.get(0));
  }

  private void readSection(int header) {
    int type = bytes.getInt(header + 4);
    if (type != SHT_DYNAMIC && type != SHT_DYNSYM) return;
    int start = offsetAt(header + 24);
    int end = start + offsetAt(header + 32);
    int strings = offsetAt(section(bytes.getInt(header + 40)) + 24);
    if (type == SHT_DYNAMIC) {
      for (int entry = start; entry < end; entry += 16) {
        if (bytes.getLong(entry) == DT_NEEDED) needed.add(text(strings + offsetAt(entry + 8)));
        if (bytes.getLong(entry) == DT_SONAME) soname = text(strings + offsetAt(entry + 8));
      }
    } else {
      for (int symbol = start; symbol < end; symbol += 24) {
        boolean local = (bytes.get(symbol + 4) & 0xf0) == 0;
        if (!local && bytes.getShort(symbol + 6) != 0) exports.add(text(strings + bytes.getInt(symbol)));
      }
    }
  }

  private int section(int index) {
    return offsetAt(40) + index * 64;
  }

  private int offsetAt(int position) {
    return Math.toIntExact(bytes.getLong(position));
  }

  private String text(int start) {
    StringBuilder text = new StringBuilder();
    for (int position = start; bytes.get(position) != 0; position++) text.append((char) bytes.get(position));
    return text.toString();
  }
}
