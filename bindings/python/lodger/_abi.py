"""The functions of lodger.h that the package calls."""

from ctypes import c_char_p, c_int32, c_uint32, c_uint64, c_void_p

_TEXT = (c_char_p, c_uint64)
_TOKENS = (c_void_p, c_uint64)
_HANDLE, _ERROR, _OUT = c_uint64, c_void_p, c_void_p

# The result's type, then the arguments'.
FUNCTIONS: dict[str, tuple[type | None, tuple[type, ...]]] = {
    "lodger_version": (c_char_p, ()),
    "lodger_error_code": (c_int32, (c_void_p,)),
    "lodger_error_message": (c_char_p, (c_void_p,)),
    "lodger_error_free": (None, (c_void_p,)),
    "lodger_buffer_data": (c_void_p, (c_void_p,)),
    "lodger_buffer_size": (c_uint64, (c_void_p,)),
    "lodger_buffer_free": (None, (c_void_p,)),
    "lodger_doctor": (_ERROR, (_OUT,)),
    "lodger_model_open": (_ERROR, (*_TEXT, *_TEXT, _OUT)),
    "lodger_model_load": (_ERROR, (_HANDLE,)),
    "lodger_model_progress": (_ERROR, (_HANDLE, _OUT)),
    "lodger_model_describe": (_ERROR, (_HANDLE, *_TEXT, _OUT)),
    "lodger_model_add_lora": (_ERROR, (_HANDLE, *_TEXT, _OUT)),
    "lodger_model_trim": (_ERROR, (_HANDLE,)),
    "lodger_model_save": (_ERROR, (_HANDLE, *_TEXT)),
    "lodger_model_close": (_ERROR, (_HANDLE,)),
    "lodger_model_release": (_ERROR, (_HANDLE,)),
    "lodger_tokenize": (_ERROR, (_HANDLE, *_TEXT, c_uint32, _OUT)),
    "lodger_detokenize": (_ERROR, (_HANDLE, *_TOKENS, c_uint32, _OUT)),
    "lodger_render_prompt": (_ERROR, (_HANDLE, *_TEXT, _OUT)),
    "lodger_generate": (_ERROR, (_HANDLE, *_TEXT, _OUT)),
    "lodger_conversation_save": (_ERROR, (_HANDLE, *_TEXT, *_TEXT, _OUT)),
    "lodger_conversation_restore": (_ERROR, (_HANDLE, *_TEXT, *_TEXT, _OUT)),
    "lodger_embed": (_ERROR, (_HANDLE, *_TEXT, _OUT)),
    "lodger_rerank": (_ERROR, (_HANDLE, *_TEXT, _OUT)),
    "lodger_stream_next": (_ERROR, (_HANDLE, c_int32, _OUT, _OUT)),
    "lodger_stream_values": (_ERROR, (_HANDLE, _OUT)),
    "lodger_stream_cancel": (_ERROR, (_HANDLE,)),
    "lodger_stream_release": (_ERROR, (_HANDLE,)),
    "lodger_logits": (_ERROR, (_HANDLE, *_TOKENS, c_uint64, _OUT)),
    "lodger_bench": (_ERROR, (_HANDLE, *_TEXT, _OUT)),
}
TOKENS_SPECIAL = 1
TOKENS_ADD_BOS = 2
