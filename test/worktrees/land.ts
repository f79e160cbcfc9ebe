/** Lands one agent's work as the merge queue does. `check` gets the top of a scratch worktree with what that would leave. */
export async function land(workspace, branch = undefined, message = "Work", check = undefined) {
  using _ = workspace.tree.kept.protect();
  const draft = await workspace.draft(branch);
  const offer = await workspace.offer(branch);
  const delivered = await draft.add(offer, message);
  const files = check && delivered.files.length > 0 && (await draft.combined(workspace.worktree));
  if (files) {
    await using trial = await workspace.scratch(files, []);
    await check(trial.root);
  }
  await draft.land();
  return { ...delivered, left: offer.left };
}
