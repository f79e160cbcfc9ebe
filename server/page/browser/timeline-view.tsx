import { signal } from "@preact/signals";
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { duration } from "../../../registry/text.ts";
import { counted, dotted, toneOf } from "../../cli/words.ts";
import { choose, chosen, filter, listed, overview } from "./fleet-state.ts";
import { now } from "./live.ts";
import { type Span, scaleOf, wavesOf, workedMs } from "./spans.ts";
import { seconds, spaced, when } from "./wording.ts";

const MOST_LANES = 100;
/** Unless asked, it goes back this far from the end of the last work. */
const RECENT_MS = 12 * 3_600_000;

const open = signal(matchMedia("(width >= 900px)").matches);
const showEarlier = signal(false);

const lasted = ({ from, to = now.value }: Span): number => to - from;

function spanText(span: Span): string {
  const { kind, to, pattern, holder, outcome } = span;
  const time = seconds(lasted(span));
  if (kind === "held") return to ? `held ${pattern} for ${time}` : `has held ${pattern} for ${time}`;
  if (kind === "turn") return to ? `${spaced(outcome ?? "paused")} after ${time}` : `running for ${time}`;
  if (to) return `waited ${time} for ${pattern}, at first behind ${holder}`;
  // The lock may have passed on since the wait began.
  const present = overview.value?.locks?.find((lock) => lock.pattern === pattern)?.holder;
  return `has waited ${time} for ${pattern}${present ? `, which ${present} holds` : ""}`;
}

/** The lock that matters most: the present one, else the longest wait, else the longest hold. */
function lockNote(spans: Span[]): string {
  const locks = spans.filter(({ kind }) => kind !== "turn").sort((a, b) => lasted(b) - lasted(a));
  const lock = locks.findLast(({ to }) => !to) ?? locks.find(({ kind }) => kind === "wait") ?? locks[0];
  return lock ? `${spanText(lock)}${locks.length > 2 ? ", and more" : ""}` : "";
}

function toneFor({ kind, to, outcome }: Span): string {
  if (kind !== "turn") return kind;
  return outcome === "blocked" ? "waiting" : toneOf({ state: to ? "idle" : "running", outcome });
}

function Lanes(): VNode {
  useEffect(
    () => document.querySelector("#lanes [aria-current=true]")?.scrollIntoView({ block: "nearest" }),
    [chosen.value],
  );
  const known = listed.value.filter(({ row, spans }) => !row.value.removed && spans.value.length);
  const endOf = (spans: Span[]): number => spans.reduce((last, { to = now.value }) => Math.max(last, to), 0);
  const cut = showEarlier.value ? 0 : endOf(known.flatMap(({ spans }) => spans.value)) - RECENT_MS;
  const isRecent = (span: Span): boolean => endOf([span]) >= cut;
  const earlier = known
    .flatMap(({ spans }) => spans.value)
    .filter((span) => span.kind === "turn" && !isRecent(span)).length;
  const all = known
    .map((agent) => ({ agent, spans: agent.spans.value.filter(isRecent) }))
    .filter(({ spans }) => spans.length);
  const lanes = all
    .filter(({ agent }, index) => index < MOST_LANES || agent.key === chosen.value)
    .sort((a, b) => Number(a.spans[0]?.from) - Number(b.spans[0]?.from));
  const drawn = lanes.flatMap(({ spans }) => spans);
  const waves = wavesOf(drawn, now.value);
  const [first, last] = [waves[0], waves.at(-1)];
  if (!first || !last) return <p class="note">Nothing has run yet.</p>;

  const place = scaleOf(waves);
  const between = (from: number, to: number): Record<string, string> => ({
    left: `${place(from)}%`,
    width: `${place(to) - place(from)}%`,
  });
  const gaps = waves.slice(1).map(({ from }, index) => ({ from: Number(waves[index]?.to), to: from }));
  const idle = gaps.reduce((sum, { from, to }) => sum + to - from, 0);
  const hidden = dotted(
    idle && `${duration(idle)} in which nothing ran`,
    earlier && counted(earlier, "earlier turn"),
    all.length > lanes.length && `${counted(all.length - lanes.length, "agent")} further down the list`,
    filter.value && "what the filter hides",
  );
  return (
    <>
      <p id="axis">
        <span>{when(first.from, true)}</span>
        <span>{dotted(`${seconds(workedMs(drawn, now.value))} of work`, when(last.to, waves.length > 1))}</span>
      </p>
      <ol id="lanes">
        {lanes.map(({ agent, spans }) => (
          <li key={agent.key}>
            <button
              type="button"
              data-name={agent.address.agent_id}
              aria-current={agent.key === chosen.value}
              tabIndex={agent.key === chosen.value || agent === lanes[0]?.agent ? 0 : -1}
              onClick={() => choose(agent.key)}
            >
              <span class="name">{agent.address.agent_id}</span>
              <span class="track">
                {gaps.map(({ from, to }) => (
                  <i
                    key={`gap ${from}`}
                    class="idle"
                    style={between(from, to)}
                    title={`${duration(to - from)} in which nothing ran`}
                  />
                ))}
                {spans.map((span, index) => (
                  <i
                    key={index}
                    class={toneFor(span)}
                    style={between(span.from, span.to ?? now.value)}
                    title={`${when(span.from)}: ${spanText(span)}`}
                  />
                ))}
              </span>
              <small>{lockNote(spans)}</small>
            </button>
          </li>
        ))}
      </ol>
      <p id="left-out">
        {hidden && `Left out: ${hidden}. `}
        {(earlier > 0 || showEarlier.value) && (
          <button
            type="button"
            data-key="w"
            onClick={() => {
              showEarlier.value = !showEarlier.value;
            }}
          >
            {showEarlier.value ? "Hide" : "Show"} earlier
          </button>
        )}
      </p>
    </>
  );
}

export function TimelineView(): VNode {
  return (
    <section id="timeline" aria-label="Timeline">
      <header>
        <button
          type="button"
          data-key="l"
          aria-expanded={open.value}
          onClick={() => {
            open.value = !open.value;
          }}
        >
          Timeline
        </button>
        {open.value && (
          <ul id="legend">
            <li class="busy">running</li>
            <li class="good">completed</li>
            <li class="bad">failed</li>
            <li class="held">holds a lock</li>
            <li class="wait">waits</li>
          </ul>
        )}
      </header>
      {open.value && <Lanes />}
    </section>
  );
}
