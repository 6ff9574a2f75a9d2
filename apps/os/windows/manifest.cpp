// The program's manifest. Naming lodger.dll makes Windows take it only from beside the program, never from the current
// folder or the PATH. The long number stands for Windows 10 and 11.
//
// The resource is laid out by hand because Zig would spend minutes building its resource compiler. It is a tree of
// three directories with one entry each: the type (24, a manifest), the name (1, the process's) and the language.
asm(R"(
  .section .rsrc, "dr"
  .balign 4
  .long 0, 0, 0, 1 << 16, 24, 0x80000000 + 24
  .long 0, 0, 0, 1 << 16, 1, 0x80000000 + 48
  .long 0, 0, 0, 1 << 16, 1033, 72
  .rva .Lmanifest
  .long .Lmanifest_end - .Lmanifest, 0, 0
.Lmanifest:
  .ascii "<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>"
  .ascii "<assembly xmlns=\"urn:schemas-microsoft-com:asm.v1\" manifestVersion=\"1.0\">"
  .ascii "<assemblyIdentity type=\"win32\" name=\"Lodger.Command\" version=\"1.0.0.0\"/>"
  .ascii "<file name=\"lodger.dll\"/>"
  .ascii "<compatibility xmlns=\"urn:schemas-microsoft-com:compatibility.v1\">"
  .ascii "<application><supportedOS Id=\"{8e0f7a12-bfb3-4fe8-b9a5-48fd50a15a9a}\"/></application>"
  .ascii "</compatibility></assembly>"
.Lmanifest_end:
  .text
)");
