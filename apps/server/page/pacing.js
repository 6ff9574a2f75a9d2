// Keeps repeated work to a small share of the time, however much each round comes to cost.

const REST_PER_WORK = 4;

/**
 * Gives a function that asks for `work` to be done soon. Requests that arrive meanwhile are served by the same round.
 * @param {() => void} work @param {number} leastRestMs
 */
export function paced(work, leastRestMs) {
  let waiting = false;
  let restUntil = 0;
  const run = () => {
    waiting = false;
    const start = performance.now();
    work();
    const end = performance.now();
    restUntil = end + Math.max(leastRestMs, REST_PER_WORK * (end - start));
  };
  return () => {
    if (!waiting) setTimeout(run, restUntil - performance.now());
    waiting = true;
  };
}
