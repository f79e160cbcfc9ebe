import { Poller } from "../../registry/forge/poller.ts";

/** A poller over these pull requests, each given as `{ number, head }`. `poll` gives the news of one round. */
export function following({ project, env }, pulls, fetchAsUser = fetch) {
  const records = pulls.map(({ number, head }) => ({
    ...{ id: `${number}`, pushRemote: "origin", baseRemote: "origin", head, told: [] },
    pull: { number, state: "open" },
  }));
  let news;
  const poller = new Poller({
    list: (id) => records.filter((record) => record.pull.state === "open" && (!id || record.id === id)),
    user: () => ({ root: project, env, fetch: fetchAsUser }),
    wantsTroubles: () => true,
    tell(record, all) {
      for (const { id, ...rest } of all) {
        record.told.push(id);
        if (["merged", "closed"].includes(rest.kind)) record.pull.state = rest.kind;
        news.push({ number: record.pull.number, ...rest });
      }
    },
  });
  return async function poll(number) {
    news = [];
    await poller.poll(number && `${number}`);
    return news;
  };
}
