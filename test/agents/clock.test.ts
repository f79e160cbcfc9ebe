import { expect, mock, setSystemTime, test } from "bun:test";
import { Clock } from "../../registry/turns/clock.ts";

const HOUR = 3_600_000;

test("a night in which the machine slept is neither running time nor silence", () => {
  const alarm = mock();
  const clock = new Clock({ ranMs: 0, timeoutMs: HOUR, stallMs: HOUR, silenceMs: HOUR, stall: alarm, timeOut: alarm });
  clock.resume();
  setSystemTime(Date.now() + 8 * HOUR);
  clock.resume();
  clock.pause();
  setSystemTime();
  expect(alarm).not.toHaveBeenCalled();
  expect(clock.ranMs).toBeLessThan(HOUR);
});
