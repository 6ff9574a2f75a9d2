"""One question in each API, and the way to its answer."""

CHAT, COMPLETIONS, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"
GENERATING = [CHAT, COMPLETIONS, RESPONSES, MESSAGES]
ENDLESS = 900_000  # tokens: hours of work, and the tiny model's context has room for it


def user(text):
    return {"role": "user", "content": text}


def body_for(route, text="Hi", tokens=4, **more):
    common = {"temperature": 0, "ignore_eos": "regex" not in more}
    if route == RESPONSES:
        return common | {"input": text, "max_output_tokens": tokens} | more
    return (
        common
        | {"max_tokens": tokens}
        | ({"prompt": text} if route == COMPLETIONS else {"messages": [user(text)]})
        | more
    )


def text_of(route, answer):
    if not answer.headers["Content-Type"].startswith("text/event-stream"):
        whole = answer.json
        if route in (CHAT, COMPLETIONS):
            return whole["choices"][0]["text"] if route == COMPLETIONS else whole["choices"][0]["message"]["content"]
        return (whole["output"][0] if route == RESPONSES else whole)["content"][0]["text"]
    events = answer.events
    if route in (CHAT, COMPLETIONS):
        assert answer.body.endswith(b"data: [DONE]\n\n")
        choices = [event["choices"][0] for event in events]
        return "".join(each["text"] if route == COMPLETIONS else each["delta"].get("content", "") for each in choices)
    assert events[-1]["type"] in ("message_stop", "response.completed", "response.incomplete")
    deltas = [
        event["delta"] for event in events if event["type"] in ("content_block_delta", "response.output_text.delta")
    ]
    return "".join(delta if route == RESPONSES else delta["text"] for delta in deltas)


def refusal(answer, status=400):
    """The message of an error, which is JSON even if a stream was asked for."""
    assert (answer.status, answer.headers["Content-Type"]) == (status, "application/json"), answer.body
    return answer.json["error"]["message"]
