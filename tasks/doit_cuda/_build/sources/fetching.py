"""Fetches one commit of a recipe into a new repository, with its submodules and its files in Git LFS."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..._core.credentials import remove_credentials
from ..._core.errors import Error, nearest
from ..._core.log import Log
from ..._core.process import Result
from ..plan import Build
from .repository import KEEP_LINE_ENDS, Repository
from .request import source_url

_CHECKOUT_CONFIG = [KEEP_LINE_ENDS, "advice.detachedHead=false"]
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")
_INHERITED = ("GIT_CONFIG", "GIT_ALLOW_PROTOCOL", "GIT_LFS_SKIP_SMUDGE")
_SUBMODULE_ADVICE = (
    "Check their addresses in .gitmodules. Offline, name a local clone that was made with --recurse-submodules."
)


class Fetcher:
    def __init__(self, tree: Path, build: Build, log: Log) -> None:
        self.repository = Repository(tree, log)
        self._git, self._env = self.repository.git, self.repository.env
        self._tree, self._build, self._url, self._log = tree, build, source_url(build), log
        self._is_local = self._url.startswith(("/", "file://"))
        self._is_offline = build.project.settings.offline
        if self._is_offline:
            self._env["GIT_ALLOW_PROTOCOL"] = "file"

    def fetch(self, commit: str) -> str:
        """Fetches `commit`, or if that is empty the recipe's revision, and returns the full commit."""
        url, rev, pinned = self._url, self._build.recipe.rev, self._build.recipe.commit
        self.repository.require(self._git.init(quiet=True, template=""), "cannot make a git repository")
        references = self._list_references()
        names = [f"refs/tags/{rev}", f"refs/heads/{rev}", f"refs/remotes/origin/{rev}", rev] if rev else ["HEAD"]
        commit_of_rev = next((references[name] for name in names if name in references), "")
        if pinned and rev and commit_of_rev and commit_of_rev != pinned:
            raise Error(f"{rev} at {url} is commit {commit_of_rev}, not the pinned {pinned}.", "Find out why it moved.")
        wanted = commit or commit_of_rev or rev or ""
        if not _COMMIT.fullmatch(wanted):
            raise self._unknown_revision(rev, references)
        # The whole history comes along with its tags, as programs take their version from `git describe`.
        refspecs = [f"+refs/{kind}/*:refs/remotes/{kind}/*" for kind in ("heads", "remotes")]
        refspecs += ["+refs/tags/*:refs/tags/*", *(["HEAD"] if "HEAD" in references else [])]
        self.repository.require(self._run_fetch(refspecs), f"cannot fetch {url}")
        if not self.repository.resolve(wanted):  # it is on no branch, as a pull request's commit is
            its_names = [name for name, target in references.items() if target.startswith(wanted.lower())]
            self._run_fetch(its_names[:1] or [wanted])
        fetched = self.repository.resolve(wanted)
        if not fetched:
            raise self._unknown_revision(commit or rev, references)
        return fetched

    def _run_fetch(self, refspecs: list[str]) -> Result:
        options = ["--update-shallow", "--no-tags"]
        result: Result = self._git.fetch(*options, "--", self._url, *refspecs, with_stdout=False)
        (self._tree / ".git/FETCH_HEAD").unlink(missing_ok=True)  # it holds the address, which may hold a token
        return result

    def _list_references(self) -> dict[str, str]:
        """Returns the commit of each of the remote's references."""
        advice = "Check the address and the network. Offline, name a local clone or a git bundle"
        advice += " with source=." if self._build.recipe.name == "nvbandwidth" else " in the recipe."
        if self._is_offline and not self._is_local:
            raise Error(f"cannot clone {self._url}: offline=true.", advice)
        self._trust(self._url)
        listing = self.repository.require(self._git.ls_remote("--", self._url), f"cannot reach {self._url}", advice)
        pairs = (line.split("\t") for line in listing.text.splitlines())
        # An annotated tag comes twice; the second line, NAME^{}, gives its commit.
        return {name.removesuffix("^{}"): commit for commit, name in pairs}

    def _trust(self, url: str) -> None:
        """The user asked to build this clone's code, so the clone may belong to another account."""
        path = _local_path(url)
        if not os.path.isdir(path):
            return
        config = self._tree / ".git/trusted"
        if not config.exists():
            for users_config in (self._env.get("GIT_CONFIG_GLOBAL"), "~/.config/git/config", "~/.gitconfig"):
                self._git.config("--file", config, "--add", "include.path", users_config or os.devnull)
        # A submodule's .git is a file that names its folder.
        git_dir = self._git.rev_parse("--resolve-git-dir", f"{path}/.git").text.strip() or path
        for folder in {path, f"{path}/.git", *map(os.path.realpath, (path, git_dir))}:
            self._git.config("--file", config, "--add", "safe.directory", folder)
        self._env["GIT_CONFIG_GLOBAL"] = str(config)

    def _unknown_revision(self, rev: str | None, references: dict[str, str]) -> Error:
        known = [name.split("/", 2)[2] for name in references if name.startswith(("refs/tags/", "refs/heads/"))]
        return Error(
            f"{self._url} has no revision {rev or 'HEAD'}.",
            nearest(rev or "", known),
            f"Set rev to a commit, or to one of its tags and branches: {', '.join(known[-12:]) or 'it has none'}.",
        )

    def check_out(self, commit: str) -> None:
        self._env["GIT_LFS_SKIP_SMUDGE"] = "1"  # we fetch those files below, with or without the user's set-up
        result = self._git(c=_CHECKOUT_CONFIG).checkout("--detach", commit, with_stdout=False)
        self.repository.require(result, f"cannot check out {commit}")
        if (self._tree / ".gitmodules").is_file():
            self._check_out_submodules()
        if os.environ.get("GIT_LFS_SKIP_SMUDGE", "0") in ("0", "false", ""):
            # Each repository, ours or a submodule, has its own Git LFS server.
            names = [name for name in self.repository.list_tracked() if name.endswith(".gitattributes")]
            owners = {owner.tree: owner for owner, _ in map(self.repository.find_owner, names)}
            for tree in sorted(owners):
                self._fetch_large_files(owners[tree])

    def _check_out_submodules(self) -> None:
        # Relative submodule URLs start from origin. Git is told apart where the credentials go, and so stores none.
        plain_url = remove_credentials(self._url)
        self._git.config("remote.origin.url", plain_url)
        config = list(_CHECKOUT_CONFIG)
        if plain_url != self._url:
            config.append(f"url.{_server_of(self._url)}.insteadOf={_server_of(plain_url)}")
        if self._is_local:  # its submodules are the same code, and may belong to the same account
            self._git.submodule("init")
            self._take_submodules_from(Path(_local_path(self._url)), self.repository)
            for line in self._git.config("--get-regexp", r"^submodule\..*\.url$").text.splitlines():
                self._trust(line.partition(".url ")[2])
        result = self._git(c=config).submodule(
            "update", "--init", "--recursive", "--force", "--jobs=4", with_stdout=False
        )
        self.repository.require(result, "cannot fetch the submodules", _SUBMODULE_ADVICE)

    def _take_submodules_from(self, clone: Path, parent: Repository) -> None:
        """Checks out those submodules of `parent` whose commits the user's clone of it holds, at any depth."""
        paths = parent.git.config("--file=.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$").text
        for line in paths.split("\0")[:-1]:
            key, _, path = line.partition("\n")
            name = key.removeprefix("submodule.").removesuffix(".path")
            url = parent.git.config(f"submodule.{name}.url").text.strip()
            commit = parent.git.rev_parse("--verify", "--quiet", f"HEAD:{path}").text.strip()
            places = (clone / path, clone / ".git/modules" / name, clone / "modules" / name)
            held = next((place for place in places if commit and self._holds(place, commit)), None)
            if not (held and url) or parent.git.config(f"submodule.{name}.update").text.strip() == "none":
                continue
            self._trust(str(held))
            parent.env |= {name: value for name, value in self._env.items() if name.startswith(_INHERITED)}
            config = [*_CHECKOUT_CONFIG, "protocol.file.allow=always", f"submodule.{name}.url={held}"]
            result = parent.git(c=config).submodule("update", "--force", "--", path, with_stdout=False)
            parent.require(result, f"cannot take the submodule {path} from {held}")
            inner = Repository(parent.tree / path, self._log)
            inner.git(c=f"remote.origin.url={url}").submodule("init")  # relative addresses start from the real one
            self._take_submodules_from(held, inner)

    def _holds(self, clone: Path, commit: str) -> bool:
        git_dir = clone / ".git" if (clone / ".git").exists() else clone
        return not self._git(git_dir=git_dir).cat_file("-e", f"{commit}^{{commit}}").code

    def _fetch_large_files(self, owner: Repository) -> None:
        owner.env.pop("GIT_LFS_SKIP_SMUDGE", None)
        owner.env |= {name: value for name, value in self._env.items() if name.startswith("GIT_CONFIG")}
        pointers = _list_lfs_pointers(owner)
        if not pointers:
            return
        fact = f"{self._build.name} keeps {pointers[0].relative_to(self._tree)} in Git LFS"
        advice = "If the build does not read such files, set GIT_LFS_SKIP_SMUDGE=1."
        if owner.git.lfs("version").code:
            raise Error(f"{fact}, and git-lfs was not found.", f"Install the git-lfs package. {advice}")
        remote = self._url if owner is self.repository else owner.git.config("remote.origin.url").text.strip()
        config = [f"remote.origin.url={remote}", "lfs.fetchinclude=", "lfs.fetchexclude="]
        remote_path = remote.removeprefix("file://")
        if os.path.isdir(remote_path):  # whatever server .lfsconfig names
            config.append(f"lfs.url=file://{remote_path}")
        elif self._is_offline:
            raise Error(f"{fact}, which offline=true forbids fetching.", f"Name a local clone. {advice}")
        owner.git.lfs("install", "--local", "--skip-repo")
        result = owner.git(c=config).lfs("pull", "origin", with_stdout=False)
        unfetched = list(filter(_is_lfs_pointer, pointers))
        if unfetched:
            raise owner.make_error(result, f"cannot fetch {unfetched[0].relative_to(self._tree)} from Git LFS", advice)


def _local_path(url: str) -> str:
    return unquote(url.removeprefix("file://")) if url.startswith("file://") else url


def _server_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}/"


def _list_lfs_pointers(repository: Repository) -> list[Path]:
    names = repository.git.ls_files("-z", ":(attr:filter=lfs)").text.split("\0")[:-1]
    return list(filter(_is_lfs_pointer, (repository.tree / name for name in names)))


def _is_lfs_pointer(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(_LFS_POINTER)
