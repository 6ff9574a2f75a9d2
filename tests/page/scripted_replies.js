// Runs before the page. It answers each request for a reply with a stream that the test feeds.
(() => {
  const realFetch = fetch;
  let stream = null;

  globalThis.scripted = {
    request: null,
    async feed(text, end) {
      while (!stream) await new Promise((resolve) => setTimeout(resolve));
      // Pieces this small split characters and lines.
      const bytes = new TextEncoder().encode(text);
      const size = bytes.length < 2000 ? 7 : 4099;
      for (let start = 0; start < bytes.length; start += size) stream.enqueue(bytes.slice(start, start + size));
      if (!end) return;
      stream.close();
      stream = null;
    },
  };

  globalThis.fetch = async (address, options) => {
    if (!address.endsWith("chat/completions") || globalThis.name === "unscripted") {
      return realFetch(address, options);
    }
    scripted.request = JSON.parse(options.body);
    options.signal.addEventListener("abort", () => {
      stream.error(options.signal.reason);
      stream = null;
    });
    return new Response(new ReadableStream({ start: (controller) => (stream = controller) }));
  };
})();
