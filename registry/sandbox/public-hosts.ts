/**
 * Where the public ecosystems keep their packages and toolchains, with the hosts that those send a client on to.
 * npm, apt and conda are asked instead, since they can say which mirror they use.
 */
// biome-ignore format: a table
export const PUBLIC_HOSTS: string[] = [
  // Releases and source archives, which Gradle's wrapper, uv's Python, Composer, Electron and many more download
  "github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com", "objects.githubusercontent.com",
  "release-assets.githubusercontent.com", "pkg-npm.githubusercontent.com",
  // JavaScript: Yarn, Node's headers for node-gyp, Deno, and the browsers and engines that packages fetch
  "*.yarnpkg.com", "nodejs.org", "jsr.io", "npm.jsr.io", "deno.land", "dl.deno.land", "binaries.prisma.sh",
  "cdn.playwright.dev", "playwright.download.prss.microsoft.com", "download.cypress.io", "cdn.cypress.io",
  "googlechromelabs.github.io",
  // Python
  "pypi.org", "pypi.python.org", "files.pythonhosted.org", "www.python.org", "downloads.python.org",
  "releases.astral.sh", "download.pytorch.org", "download-r2.pytorch.org",
  // Rust
  "crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org",
  // Go. Google's storage also serves its large modules, Chrome for Testing and Flutter
  "proxy.golang.org", "sum.golang.org", "go.dev", "dl.google.com", "storage.googleapis.com",
  // Java, Kotlin, Scala and Clojure
  "repo.maven.apache.org", "repo1.maven.org", "maven.google.com", "services.gradle.org", "downloads.gradle.org",
  "plugins.gradle.org", "plugins-artifacts.gradle.org", "api.foojay.io", "api.adoptium.net", "cdn.azul.com",
  "repo.scala-sbt.org", "repo.clojars.org",
  // Ruby and PHP
  "rubygems.org", "index.rubygems.org", "packagist.org", "repo.packagist.org", "getcomposer.org",
  // .NET, Dart, Elixir, Haskell and CocoaPods
  "api.nuget.org", "globalcdn.nuget.org", "pub.dev", "repo.hex.pm", "builds.hex.pm", "hackage.haskell.org", "cdn.cocoapods.org",
  // R, Julia, Perl and OCaml
  "cloud.r-project.org", "cran.r-project.org", "pkg.julialang.org", "*.pkg.julialang.org", "storage.julialang.net",
  "www.cpan.org", "cpan.metacpan.org", "opam.ocaml.org",
  // Bazel and Terraform
  "bcr.bazel.build", "releases.bazel.build", "mirror.bazel.build", "registry.terraform.io", "releases.hashicorp.com",
];
