package lodger

import java.io.File

private val HUB_NAME = Regex("""\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?""")

/** Where a model is. Making one touches no file. `LodgerAndroid` makes them for content URIs and assets. */
public class ModelSource internal constructor(
    /** Blocks. It is given the loading options. */
    internal val open: (ByteArray) -> NativeModel,
) {
    public companion object {
        /** A GGUF file, the first part of a split one, or a Hugging Face folder. */
        @JvmStatic
        public fun of(path: String): ModelSource = ModelSource {
            if (HUB_NAME.matches(path) && !path.endsWith(".gguf", true) && !File(path.substringBefore('/')).exists()) {
                throw LodgerException.NotFound(
                    "$path does not exist. If it is a hub name, get the model's GGUF file with Lodger.download, " +
                        "or run `lodger pull $path`, and load that path.",
                )
            }
            NativeModel.ofPath(path, it)
        }

        @JvmStatic
        public fun of(file: File): ModelSource = of(file.path)

        /**
         * One GGUF file in [size] bytes (0: to the end) from any [offset] of an open regular file. The descriptor stays
         * yours, and may be closed once the model is open.
         */
        @JvmStatic
        @JvmOverloads
        public fun ofDescriptor(descriptor: Int, offset: Long = 0, size: Long = 0): ModelSource {
            if (offset < 0 || size < 0) invalid("The offset ($offset) and the size ($size) cannot be negative.")
            return ModelSource { NativeModel.ofDescriptor(descriptor, offset, size, it) }
        }
    }
}
