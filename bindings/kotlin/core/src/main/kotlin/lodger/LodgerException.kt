package lodger

/** Every error of the library. The message says what went wrong and what to do. Later versions may add kinds. */
public open class LodgerException internal constructor(message: String, cause: Throwable? = null) :
    RuntimeException(message, cause) {
    /** An argument, option, request or descriptor is wrong. */
    public class InvalidArgument internal constructor(message: String, cause: Throwable? = null) :
        LodgerException(message, cause)

    /** A file, folder, asset or address does not exist. */
    public class NotFound internal constructor(message: String, cause: Throwable? = null) :
        LodgerException(message, cause)

    /** Reading, writing or downloading failed. */
    public class Io internal constructor(message: String, cause: Throwable? = null) : LodgerException(message, cause)

    /** The file is damaged, or is not a model. */
    public class BadModel internal constructor(message: String) : LodgerException(message)

    /** The file is damaged, or is not a saved conversation. It has been left as it is. */
    public class BadConversation internal constructor(message: String) : LodgerException(message)

    /** A GPU or its driver failed. Unload the model, and load it again. */
    public class Device internal constructor(message: String) : LodgerException(message)

    /** The input is sound, but needs something that this build lacks. */
    public class Unsupported internal constructor(message: String, cause: Throwable? = null) :
        LodgerException(message, cause)

    /** The chat template is broken, or refused the messages. */
    public class Template internal constructor(message: String) : LodgerException(message)

    /** A reply or a tool call was cut short, or its type refused it. [text] is what the model wrote. */
    public class BadReply internal constructor(message: String, public val text: String, cause: Throwable? = null) :
        LodgerException(message, cause)

    /** A prompt or a text does not fit in the context. Nothing was dropped. */
    public class ContextFull internal constructor(message: String) : LodgerException(message)

    /** The input is past one of the library's stated limits. */
    public class Limit internal constructor(message: String) : LodgerException(message)

    /** There is too little memory for the model or the call. */
    public class OutOfMemory internal constructor(message: String, cause: Throwable? = null) :
        LodgerException(message, cause)

    /** The model's queue is full. The same request may succeed later. */
    public class Busy internal constructor(message: String) : LodgerException(message)

    /** The model was unloaded before the call, or during it. */
    public class Unloaded internal constructor(message: String) : LodgerException(message)

    /** The native library cannot be loaded, as on an unsupported ABI. */
    public class NativeLibrary internal constructor(message: String, cause: Throwable? = null) :
        LodgerException(message, cause)
}

/** [code] is one of lodger.h's LODGER_ERROR_*. Only closing a model cancels a call, so 10 means what 11 does. */
internal fun exceptionOf(code: Int, message: String): LodgerException = when (code) {
    1 -> LodgerException.InvalidArgument(message)
    2 -> LodgerException.NotFound(message)
    3 -> LodgerException.Io(message)
    4 -> LodgerException.BadModel(message)
    5 -> LodgerException.Unsupported(message)
    6 -> LodgerException.Template(message)
    7 -> LodgerException.ContextFull(message)
    8 -> LodgerException.Limit(message)
    9 -> LodgerException.OutOfMemory(message)
    10, 11 -> LodgerException.Unloaded(message)
    14 -> LodgerException.Busy(message)
    15 -> LodgerException.Device(message)
    16 -> LodgerException.BadConversation(message)
    else -> LodgerException(message)
}

internal fun invalid(message: String, cause: Throwable? = null): Nothing =
    throw LodgerException.InvalidArgument(message, cause)
