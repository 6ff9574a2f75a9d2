"""Chats in a terminal: python chat.py MODEL"""

import io
import sys

import lodger


def show(progress: lodger.Progress) -> None:
    print(f"\r{progress.stage:8} {progress.fraction:4.0%}", end="\n" * (progress.fraction == 1), file=sys.stderr)


def chat(model: lodger.Model) -> None:
    conversation = model.conversation()
    while True:
        try:
            message = input("> ")
        except EOFError:
            return
        try:
            for piece in conversation.stream(message):
                print(piece.text, end="", flush=True)
            print()
        except KeyboardInterrupt:
            print("\n(stopped)")
        except lodger.ContextFullError as error:
            print(f"{error}\nThe chat starts again.", file=sys.stderr)
            conversation.clear()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows has no emoji
    try:
        with lodger.Model(sys.argv[1], progress=show) as opened:
            chat(opened)
    except lodger.LodgerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
