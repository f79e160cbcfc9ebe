# An image for agents: Bun, git and a backend. Add your project's toolchain. deleg8 brings itself.
FROM node:22-bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git procps \
    && rm -rf /var/lib/apt/lists/*
RUN npm install -g bun@1.5.0 @anthropic-ai/claude-code@2.1.358
USER 1000
