import { useSignal } from "@preact/signals";
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { ReportRow } from "../../../registry/schemas/report.ts";
import { someOf } from "../../../registry/text.ts";
import { costText, counted, dotted, GROUP_TITLES, sizeText, verdictText } from "../../cli/words.ts";
import { Tally } from "./agent-list.tsx";
import { beginSync, PaneHead, Said } from "./agent-pane.tsx";
import type { AgentState } from "./agent-state.ts";
import { call, change } from "./api.ts";
import { BudgetFields } from "./composer.tsx";
import { ask } from "./confirm.tsx";
import { type Batch, choose, overview } from "./fleet-state.ts";
import { repeat, whileVisible } from "./live.ts";
import { DoubtView, Fold } from "./parts.tsx";
import { doingText, isBusy } from "./wording.ts";

/** The report counts every agent's lines, so it is read no more often than this. */
const REPORT_MS = 1000;

/** The batch's part of the report, read again when an agent's standing has changed or a button has done something. */
function useReport({ subject, members }: Batch): ReportRow[] {
  const rows = useSignal<ReportRow[]>([]);
  useEffect(() => {
    let read = "";
    const refresh = async (signal: AbortSignal): Promise<void> => {
      const { agents = [] } = overview.peek() ?? {};
      const own = agents.filter(({ batch }) => batch === subject.address.agent_id);
      const standing = JSON.stringify([own.map((row) => [row.since, row.needs, row.pr]), subject.said.peek()]);
      if (standing === read) return;
      rows.value = (await call("report", { batch: subject.address.agent_id }, { signal })).agents;
      read = standing;
    };
    return whileVisible((signal) => void repeat(signal, REPORT_MS, () => refresh(signal)));
  }, [subject]);
  return rows.value.filter(({ removed }) => removed || !members[0]?.row.value.removed);
}

function Member({ row, agent }: { row: ReportRow; agent?: AgentState }): VNode {
  const { agent_id, tries = 1, model, usage, pr, branch, deleted_files, unattributed_files, group } = row;
  const remarks = [
    group !== "rejected" && (row.question ?? row.error),
    agent && isBusy(agent.row.value) && doingText(agent.row.value),
    row.finding,
    row.held_back,
    deleted_files && `Deleted ${someOf(deleted_files)}`,
    row.needs_install && "Changed the dependencies, so run your install if you have not yet",
    unattributed_files && `Changed, perhaps by someone else: ${someOf(unattributed_files)}`,
    ...[row.violations?.[0], row.messages?.[0], row.fallback, group === "unchanged" && row.text],
  ];
  const where = pr ? `${pr.url} (${pr.state})` : branch && `on ${branch}`;
  return (
    <li class="member" data-name={agent_id}>
      <button type="button" class="link" disabled={!agent} onClick={() => choose(agent?.key)}>
        {agent_id}
      </button>
      <small>
        {dotted(sizeText([row]), tries > 1 && `${tries} tries`, model, verdictText(row), costText(usage), where)}
      </small>
      {row.doubts?.map((doubt) => (
        <DoubtView key={doubt.kind} agent={agent} doubt={doubt} />
      ))}
      {remarks.filter(Boolean).map((remark) => (
        <p key={remark}>{remark}</p>
      ))}
    </li>
  );
}

function Results({ subject, members }: Batch): VNode {
  return (
    <Said subject={subject}>
      {subject.said.value?.refusals?.map(({ agent_id, text, ways_out }) => {
        const agent = members.find(({ address }) => address.agent_id === agent_id);
        return (
          <p key={agent_id}>
            <b>{agent_id}</b> {text}{" "}
            {agent && ways_out?.some(({ action }) => action === "sync") && (
              <button type="button" onClick={() => beginSync(agent)}>
                Sync
              </button>
            )}
          </p>
        );
      })}
    </Said>
  );
}

/** A batch as a whole. Its buttons name the batch and never its agents, so the daemon leaves doubted work out. */
export function BatchPane(batch: Batch): VNode {
  const { subject, members } = batch;
  const { agent_id: name } = subject.address;
  const rows = useReport(batch);
  const usedUp = overview.value?.used_up?.[name];
  const isStuck = members.some(({ row }) => row.value.needs === "failed" || row.value.needs === "held");
  const mayMerge = rows.some(
    ({ group, branch, held_back, removed }) =>
      !removed && (group === "unmerged" ? !held_back : group === "landed" && branch),
  );
  const retry = async (): Promise<void> => {
    subject.said.value = undefined;
    try {
      await change("send", { agent_id: name, background: true, budget: subject.budget.value });
      subject.budget.value = undefined;
    } catch (error) {
      subject.refuse(error);
    }
  };
  const byName = new Map(members.map((agent) => [agent.address.agent_id, agent]));
  const list = (some: ReportRow[]): VNode => (
    <ul>
      {some.map((row) => (
        <Member key={row.agent_id} row={row} agent={byName.get(row.agent_id)} />
      ))}
    </ul>
  );
  return (
    <>
      <PaneHead name={name}>
        <div class="actions">
          {(isStuck || usedUp) && (
            <button type="button" class="primary" onClick={retry}>
              Retry
            </button>
          )}
          {members.some(({ row }) => isBusy(row.value)) && (
            <button type="button" data-key="s" onClick={() => ask("stopBatch", subject)}>
              Stop
            </button>
          )}
          {mayMerge && (
            <>
              <button type="button" data-key="g" onClick={() => ask("merge", subject)}>
                Merge
              </button>
              <button type="button" data-key="b" onClick={() => ask("commit", subject)}>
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
      <Results {...batch} />
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <div id="panel" class="batch" tabIndex={0}>
        <div class="prompt">
          <b>Asked, of {members[0]?.address.agent_id}</b>
          <p>{members[0]?.row.value.task}</p>
        </div>
        {[...Map.groupBy(rows, ({ group }) => group)].map(([group, all]) => {
          const plain = all.filter(({ plain }) => plain);
          const heading = dotted(`${plain.length} with nothing to look at`, sizeText(plain));
          return (
            <section key={group}>
              <h3>{GROUP_TITLES[group]}</h3>
              {list(all.filter(({ plain }) => !plain))}
              {plain.length > 0 && (
                <Fold agent={subject} id={group} heading={heading}>
                  {() => list(plain)}
                </Fold>
              )}
            </section>
          );
        })}
      </div>
    </>
  );
}
