import type { VNode } from "preact";
import { counted } from "../../cli/words.ts";
import { Tally } from "./agent-list.tsx";
import { beginSync, PaneHead, Said } from "./agent-pane.tsx";
import { change } from "./api.ts";
import { BudgetFields } from "./composer.tsx";
import { ask } from "./confirm.tsx";
import { type Batch, choose, overview, wordsOf } from "./fleet-state.ts";
import { isBusy } from "./wording.ts";

const MOST_REASONS = 30;

/** A batch as a whole: how it stands, why its agents need the user, and what can be done for all of them at once. */
export function BatchPane({ subject, members }: Batch): VNode {
  const { agent_id: name } = subject.address;
  const usedUp = overview.value?.used_up?.[name];
  const {
    question = [],
    failed = [],
    held = [],
    unmerged = [],
  } = Object.groupBy(members, ({ row }) => row.value.needs ?? "");
  const reasons = Map.groupBy([...question, ...failed, ...held], (agent) => wordsOf(agent).news);
  const retry = async (): Promise<void> => {
    subject.said.value = undefined;
    try {
      await change("send", { agent_id: name, background: true, budget: subject.budget.value });
      subject.budget.value = undefined;
    } catch (error) {
      subject.refuse(error);
    }
  };
  return (
    <>
      <PaneHead name={name}>
        <div class="actions">
          {(failed.length + held.length > 0 || usedUp) && (
            <button type="button" class="primary" onClick={retry}>
              Retry {failed.length + held.length}
            </button>
          )}
          {members.some(({ row }) => isBusy(row.value)) && (
            <button type="button" data-key="s" onClick={() => ask("stopBatch", subject)}>
              Stop
            </button>
          )}
          {unmerged.length > 0 && (
            <>
              <button type="button" data-key="g" onClick={() => ask("merge", subject, { agents: unmerged })}>
                Merge {unmerged.length}
              </button>
              <button type="button" data-key="b" onClick={() => ask("commit", subject, { agents: unmerged })}>
                Merge to branch
              </button>
            </>
          )}
        </div>
        <p>
          A batch of {counted(members.length, "agent")} <Tally members={members} />
        </p>
        {usedUp && (
          <div class="extras">
            <BudgetFields subject={subject} usedUp={usedUp} />
          </div>
        )}
      </PaneHead>
      <Said subject={subject} />
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <div id="panel" class="batch" tabIndex={0}>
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
            <Said key={agent.key} subject={agent}>
              <b>{agent.address.agent_id}</b>
              {agent.said.value?.ways_out?.some(({ action }) => action === "sync") && (
                <button type="button" onClick={() => beginSync(agent)}>
                  Sync
                </button>
              )}
            </Said>
          ))}
      </div>
    </>
  );
}
