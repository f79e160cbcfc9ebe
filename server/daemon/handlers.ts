import type { Call } from "../../registry/agents/call.ts";
import { models } from "../../registry/operations/catalogues.ts";
import { doctor } from "../../registry/operations/doctor.ts";
import { hosted } from "../../registry/operations/hosted.ts";
import { inspect, patch } from "../../registry/operations/inspect.ts";
import { list } from "../../registry/operations/list.ts";
import { merge } from "../../registry/operations/merge.ts";
import { follow, output } from "../../registry/operations/output.ts";
import { overview, timeline } from "../../registry/operations/overview.ts";
import { planMerge, planStop, planUndo } from "../../registry/operations/plans.ts";
import { report } from "../../registry/operations/report.ts";
import { review } from "../../registry/operations/review.ts";
import { send } from "../../registry/operations/send.ts";
import { spawn } from "../../registry/operations/spawn.ts";
import { attention, status } from "../../registry/operations/status.ts";
import { prune, stop } from "../../registry/operations/stop.ts";
import { trust } from "../../registry/operations/trust.ts";
import { undo } from "../../registry/operations/undo.ts";
import { uninstall } from "../../registry/operations/uninstall.ts";
import { wait } from "../../registry/operations/wait.ts";
import { reporting, wake } from "../../registry/operations/wake.ts";
import { warm } from "../../registry/operations/warm.ts";
import { refreshPullRequests } from "../../registry/pipeline/landing/following.ts";
import type { Plan } from "../../registry/schemas/plans.ts";
import type { OperationName, ParsedInputOf, ResultOf } from "../operations.ts";

type Handler<Name extends OperationName, Result> = (call: Call, input: ParsedInputOf<Name>) => Result | Promise<Result>;

/** The function behind each row of the table of operations. */
export const handlers: { [Name in OperationName]: Handler<Name, ResultOf<Name>> } = {
  spawn: reporting(spawn),
  send: reporting(send),
  wait: reporting(wait),
  output,
  status: (call, input) => refreshPullRequests(call, input.agent_id).then(() => status(call, input)),
  list: (call, input) => refreshPullRequests(call).then(() => list(call, input)),
  stop,
  prune,
  merge,
  undo,
  models,
  report,
  attention,
  review,
  trust,
  warm,
  attend: () => ({}),
  hosted,
  wake,
  doctor,
  uninstall,
  follow,
  overview,
  timeline,
  inspect,
  patch,
};

export const dryRuns: { [Name in OperationName]?: Handler<Name, Plan> } = {
  stop: planStop,
  merge: planMerge,
  undo: planUndo,
};
