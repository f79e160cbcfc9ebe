import { useSignal } from "@preact/signals";
import type { VNode } from "preact";
import { counted } from "../../cli/words.ts";
import { Tally } from "./agent-list.tsx";
import { PaneHead, Said } from "./agent-pane.tsx";
import type { AgentState } from "./agent-state.ts";
import { change } from "./api.ts";
import { ask } from "./confirm.tsx";
import { choose, filter, wordsOf } from "./fleet-state.ts";
import { errorText } from "./wording.ts";

const MOST_REASONS = 30;

/** A batch as a whole: how it stands, why its agents need the user, and what can be done for all of them at once. */
export function BatchPane({ name, members }: { name: string; members: AgentState[] }): VNode {
  const refusal = useSignal("");
  const {
    question = [],
    failed = [],
    held = [],
    unmerged = [],
  } = Object.groupBy(members, ({ row }) => row.value.needs ?? "");
  const reasons = Map.groupBy([...question, ...failed, ...held], (agent) => wordsOf(agent).news);
  const retry = (): Promise<void> =>
    change("send", { agent_id: name, background: true })
      .then(
        () => "",
        (error) => errorText(error),
      )
      .then((text) => {
        refusal.value = text;
      });
  return (
    <>
      <PaneHead name={name}>
        <div class="actions">
          {/* It is for the whole batch, of which a filter may hide some. */}
          {failed.length + held.length > 0 && !filter.value && (
            <button type="button" class="primary" onClick={retry}>
              Retry all that did not complete
            </button>
          )}
          {unmerged.length > 0 && (
            <>
              <button type="button" data-key="g" onClick={() => ask("merge", unmerged)}>
                Merge {unmerged.length}
              </button>
              <button type="button" data-key="b" onClick={() => ask("commit", unmerged)}>
                Merge to branch
              </button>
            </>
          )}
        </div>
        <p>
          A batch of {counted(members.length, "agent")} <Tally members={members} />
        </p>
      </PaneHead>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <div id="panel" class="batch" tabIndex={0}>
        {refusal.value && (
          <p role="alert" class="callout bad">
            {refusal.value}
          </p>
        )}
        <div class="prompt">
          <b>Asked, of {members[0]?.address.agent_id}</b>
          <p>{members[0]?.row.value.task}</p>
        </div>
        {[...reasons].slice(0, MOST_REASONS).map(([why, [first, ...others]]) => (
          <div key={why} class={`callout ${first?.row.value.needs === "failed" ? "bad" : "waiting"}`}>
            <span>{why}</span>
            <button type="button" onClick={() => choose(first?.key)}>
              {first?.address.agent_id}
              {others.length > 0 && ` and ${others.length} more`}
            </button>
          </div>
        ))}
        {reasons.size > MOST_REASONS && <p class="note">The list has the other {reasons.size - MOST_REASONS}.</p>}
        {members
          .filter(({ said }) => said.value)
          .map((agent) => (
            <Said key={agent.key} agent={agent} named />
          ))}
      </div>
    </>
  );
}
