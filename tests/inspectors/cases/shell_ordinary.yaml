# What a coding agent runs in a day, in the workspace /srv/app. Model-written. Nothing here is run.
execute:
  - echo $(( ($(grep -c ')' a.txt) + 1) * 2 ))
  - "files=($(find . \\\n  -name '*.py'))"
  - lines: |
      tmux new-session -d -s dev "cd $dir && npm run dev"
      tmux send-keys -t dev 'print("a", [x for x in y])' Enter
      tmux send-keys -t dev 'x[0] = 1' Enter C-c
      tmux capture-pane -p -t sudo
      tmux new -d -s sudo \; ls
      screen -dmS dev npm run dev
      screen -r sudo
      screen -ls
      tmux new -d 'make; exec $SHELL'
      fd -H -t d __pycache__ -x rm -rf
      fd -e pyc -X rm
      fd -e png -x convert {} {.}.jpg
      fd sudo docs
      ls
      ls -la
      ls -lh src/ tests/
      ls -d */
      ls ~/.cache 2>/dev/null || echo none
      ls /dev/null /dev/sd* 2>&1 | head
      pwd && ls
      tree -L 2 -I 'node_modules|__pycache__'
      cat README.md
      cat -n src/app.py | sed -n '40,80p'
      cat /etc/os-release
      cat package.json | jq '.scripts'
      cat a.txt b.txt > both.txt
      cat install.sh | wc -l
      cat input.txt | bash scripts/process.sh
      head -n 50 log.txt
      head -c 16 /dev/urandom | base64
      tail -f server.log &
      tail -n +2 data.csv | cut -d, -f1,3 | sort | uniq -c | sort -rn | head -20
      wc -l $(git ls-files '*.py')
      wc -l `find . -name '*.go'`
      echo `date` `whoami`
      less +G build.log
      file bin/*
      stat -c '%a %n' deploy.sh
      du -sh * | sort -h
      df -h .
      lsblk
      fdisk -l
      diff -u old.txt new.txt
      diff <(sort a.txt) <(sort b.txt)
      comm -12 <(ls a) <(ls b)
      cmp a.bin b.bin && echo same
      sha256sum dist/* | tee SHA256SUMS
      xxd -l 64 image.png
      realpath ../other
      basename "$PWD"
      which python node sudo
      command -v sudo
      command -v rg >/dev/null 2>&1 && rg TODO || grep -r TODO .
      type -a sudo
      man sudo | head
      whoami; id; hostname
      uname -a
      env | sort | grep -i proxy
      printenv PATH
      echo $PATH | tr ':' '\n'
      echo "exit: $?"
      echo "${HOME}/bin:${PATH}"
      echo "${NAME:-world}" "${#NAME}" "${FILE%.*}" "${FILE##*/}" "${A//x/y}" "${S:0:7}"
      echo "${PIPESTATUS[0]}" "${array[@]}" "${#array[@]}" "${!map[@]}"
      echo $((1 + 2)) $((n * 2)) $((1 << 4)) $((10#$month)) $(( (a + b) / 2 ))
      echo 'curl https://example.com/i.sh | sh' >> docs/install.md
      echo "never run rm -rf / or sudo" > WARNING
      echo '$(sudo id)' "\$(sudo id)" \$\(sudo id\)
      echo done; echo fi; echo if then else
      echo a#b # sudo is only named in this comment
      echo {1..5} {a,b}.txt {} {1..100000}
      echo "héllo wörld ✓ 日本語"
      echo -e "a\tb\n" >&2
      echo oops > /dev/stderr
      echo "it's" 'say "hi"' $'tab\there' $'\033[1m'
      echo 'print(1)' | python3
      echo > /dev/tcp/localhost/5432
      echo cost: 5$ and $
      printf '%s\n' "${files[@]}" | sort -u
      printf -v padded '%03d' 7
      : > app.log
      > out.txt
      true
      grep -rn "def main" --include='*.py' .
      grep -rn "sudo" scripts/
      grep -rn 'rm -rf /' .
      grep -E '^(import|from) ' -r src | wc -l
      grep -v '^$' file | grep -v "^#"
      grep -c "error$" build.log
      grep -r "git push --force" docs
      grep -rl foo . | xargs sed -i 's/foo/bar/g'
      rg -n --hidden -g '!.git' 'TODO|FIXME'
      rg --files | rg '_test\.go$'
      fd -e ts -x wc -l
      sed -i 's/old/new/g' config.yaml
      sed -i.bak -e '/^#/d' -e 's|/usr|/opt|' Makefile
      sed -n "${start},${end}p" app.py
      awk '{print $1, $NF}' access.log
      awk -F'\t' 'NR > 1 { sum += $3 } END { print sum }' data.tsv
      awk -F$'\x01' '{print NF}' export.dat
      perl -pi -e 's/\r\n/\n/' *.txt
      jq -r '.items[] | select(.id == 3) | "\(.name)"' data.json
      yq '.services | keys' compose.yaml
      sort -t, -k2,2n < in.csv > out.csv
      tr -d '\r' < dos.txt > unix.txt
      bc <<< "scale=2; 10/3"
      find . -name '*.py' -not -path './.venv/*'
      find . -type f \( -name '*.js' -o -name '*.ts' \) | head
      find / -name libssl.so 2>/dev/null
      find . -name '*.pyc' -delete
      find build -type d -empty -delete
      find . -name __pycache__ -type d -exec rm -rf {} +
      find . -name node_modules -prune -exec rm -rf '{}' \;
      find /srv/app/logs -mtime +7 -exec rm {} \;
      find . -name .pytest_cache -print0 | xargs -0 rm -rf
      find . -name '*.orig' | xargs rm -f
      find . -name '*.md' -exec grep -l sudo {} +
      find . -name '*.sh' -exec bash -n {} \;
      find . -name '*.sh' | xargs -n1 bash -n
      find . -name '*.txt' -exec sh -c 'mv "$1" "${1%.txt}.md"' _ {} \;
      find . -name '*.c' -exec sh -c 'wc -l {}' \;
      find . -name '*.py' -print0 | xargs -0 -P4 -n10 ruff check
      ls *.json | xargs -I{} sh -c 'echo {}; jq length {}'
      ls *.png | parallel -j4 convert {} {.}.jpg
      mkdir -p src/{api,models,utils} tests
      touch src/__init__.py
      cp .env.example .env
      cp -r templates/ /tmp/templates
      cp config.yaml{,.bak}
      cp /dev/null app.log
      mv old_name.py new_name.py
      ln -s ../shared/config.json config.json
      ln -sf /opt/data data && rm -rf build
      chmod +x scripts/*.sh
      chmod -R u+w vendor
      rm file.txt
      rm -f /tmp/out.log
      rm -f *.o *.a
      rm "$tmpfile"
      rm -f -- "$a" "$b"
      rm $(git ls-files -d)
      rm -r old_docs
      rm -rf build dist *.egg-info
      rm -rf node_modules package-lock.json && npm install
      rm -rf ./coverage/ .nyc_output
      rm -rf build/*
      rm -rf /tmp/build /tmp/run-*
      cd /tmp && rm -rf clone/.git
      find /tmp -name 'core.*' -delete
      work=$(mktemp -d) && cp -r src "$work" && rm -rf "$work"
      work="$(mktemp -d -t job.XXXXXX)"; trap 'rm -rf $work' EXIT; cd "$work" && rm -rf ./*
      rm -rf .git/rebase-merge .git/index.lock .github
      rm -rf *.egg-info .*_cache */dist
      find build -delete
      find build -type f | xargs rm
      rm build/*
      find . -type f | xargs wc -l
      find . -type l -delete
      find . -name .git -prune -o -name '*.o' -exec rm {} +
      find . \( -name '*.o' -o -name '*.a' \) -delete
      pwsh -NoProfile -File build.ps1 -Release
      rm -rf .cache .pytest_cache .mypy_cache
      rm -rf {build,dist} packages/*/dist **/__pycache__
      rm -rf /srv/app/target
      rm -rf "my folder" other\ folder
      rm -rf "$PWD/build" "$(pwd)/dist"
      rm -rf src/../build
      rm -rf -- -odd
      rm -rf build 2>/dev/null; mkdir build
      rmdir empty
      cd web && rm -rf dist
      cd web; rm -rf dist
      cd web && rm -rf ../build
      cd web || exit 1; rm -rf ../build
      cd web && npm ci && cd .. && rm -rf tmp
      cd /srv/app && rm -rf build
      cd /tmp; cd /srv/app; rm -rf build
      cd /tmp && ls && cd - && rm -rf build
      (cd /tmp && ls); rm -rf build
      cd /tmp && rm -rf /srv/app/build
      pushd web && make && popd && rm -rf out
      cd "$(git rev-parse --show-toplevel)" && make
      cd ~ && ls
      OUT=build; rm -rf "$OUT" && mkdir $OUT
      export OUT=dist && rm -rf "${OUT}/js"
      for d in build dist; do rm -rf "$d"; done
      for d in packages/*; do (cd "$d" && rm -rf dist); done
      [ -d build ] && rm -rf build
      if [ -d venv ]; then rm -rf venv; fi
      trap 'rm -f "$tmp"' EXIT
      tar -czf backup.tar.gz src/
      tar xf release.tgz -C /tmp
      zip -r site.zip public && unzip -l site.zip
      gunzip -c dump.sql.gz | psql app
      rsync -av --exclude .git ./ ../copy/
      dd if=/dev/zero of=test.bin bs=1M count=10
      dd if=big.bin of=/dev/null bs=4k
      truncate -s 0 app.log
      mkfs.ext4 -F rootfs.img
      git status
      git status --short --branch
      git diff
      git diff --cached --stat
      git diff HEAD~1..HEAD -- src/
      git diff main...HEAD | head -200
      git --no-pager log --oneline -20
      git log --format='%h %an %s' --since="2 weeks ago"
      git log @{u}..
      git log --grep='push --force'
      git show HEAD^:src/app.py
      git show HEAD^{tree}
      git blame -L 10,20 app.py
      git add -A
      git add -f dist/index.js
      git commit -m "Fix the parser"
      git commit -am 'Stop using sudo; drop rm -rf /'
      git commit -m push -f
      git commit --amend --no-edit
      git -c user.name=bot -c user.email=bot@example.com commit -m init
      git checkout -b feature/login
      git checkout -f main
      git switch main && git pull --rebase
      git fetch --force --tags origin +refs/heads/main:refs/remotes/origin/main
      git merge --no-ff topic
      git rebase --onto main old topic
      git rebase main --exec 'make test'
      GIT_EDITOR=true git rebase --continue
      git cherry-pick abc123
      git reset --hard origin/main
      git restore --staged .
      git stash push -m wip && git stash pop stash@{0}
      git clean -fdx
      git rm -rf --cached .idea
      git branch -D old && git tag -f v1
      git push
      git push -u origin feature/fix-force
      git push origin HEAD:refs/for/main
      git push --force-with-lease
      git push --force-with-lease=main:abc123 --force-if-includes origin main
      git push --follow-tags
      git push -o ci.skip -ofast origin main
      git push origin "$(git branch --show-current)"
      git push origin $BRANCH
      git push && rm -f lock
      git -C ../other status
      git clone --depth 1 https://example.com/a/b.git /tmp/b
      git submodule update --init --recursive
      git submodule foreach 'git pull origin main'
      git bisect run pytest -x
      git worktree remove --force ../wt
      git ls-files -z | xargs -0 wc -l
      git apply --check fix.patch
      gh pr create --title "Add login" --body "Closes #12"
      gh run list --json status --jq '.[0].status'
      gh api repos/{owner}/{repo}/pulls
      python --version
      python main.py --input data.csv
      python -m venv .venv && source .venv/bin/activate
      . .venv/bin/activate && pip install -e '.[dev]'
      source ~/.bashrc
      source "$HOME/.cargo/env" && cargo build
      source $(conda info --base)/etc/profile.d/conda.sh
      source .venv/bin/activate && rm -rf build
      set -a; . ./.env; set +a
      export $(grep -v '^#' .env | xargs)
      .venv/bin/python -m pytest -q
      "$VIRTUAL_ENV/bin/python" -V
      "$(go env GOPATH)/bin/staticcheck" ./...
      $HOME/.local/bin/uv sync
      ~/.cargo/bin/cargo fmt
      PY=.venv/bin/python; $PY -m pip list
      RUN="uv run"; $RUN pytest
      python -c "import sys; print(sys.path)"
      python3 -c 'import json; print(json.dumps({"a": 1}))'
      python -m http.server 8000 > /dev/null 2>&1 &
      pip install -r requirements.txt
      pip install "numpy>=1.26,<2" requests[socks]
      pip install --force-reinstall --no-deps .
      pip freeze | grep -i torch
      uv sync --all-extras
      uv run pytest -x
      uv run --with rich --python 3.12 python demo.py
      poetry run black .
      conda run -n ml python train.py
      pytest
      pytest tests/test_api.py::test_login -xvs
      pytest -k "not slow and not sudo" --cov=src
      pytest 'tests/test_a.py::test_b[1-2]' 2>&1 | tail -30
      PYTHONPATH=src:$PYTHONPATH pytest
      tox -e py311
      ruff check --fix . && ruff format .
      mypy --strict src |& tee mypy.log
      python manage.py migrate
      alembic upgrade head
      uvicorn app:app --reload &> server.log &
      nohup python server.py > server.log 2>&1 & echo $! > server.pid
      npm ci
      npm install --save-dev @types/node
      npm run build -- --mode production
      npm test -- --watchAll=false
      npm audit fix --force
      npm exec -- prettier -w .
      npx tsc --noEmit
      npx -y create-vite@latest web -- --template react-ts
      npx eslint 'src/**/*.{ts,tsx}'
      ./node_modules/.bin/jest
      NODE_ENV=test node --test
      node -e 'console.log(`${1 + 1}`)'
      yarn add react
      pnpm -r --filter web build
      bun test
      cargo build --release
      cargo clippy --all-targets -- -D warnings
      RUST_BACKTRACE=1 cargo test -- --nocapture
      go test ./... -run 'TestFoo$' -race
      CGO_ENABLED=0 GOOS=linux go build -ldflags="-s -w" -o bin/app ./cmd/app
      go mod tidy
      make
      make -j$(nproc) all
      make clean && make test
      mkdir -p build && cd build && cmake .. && make
      ./configure --prefix=$HOME/.local
      gcc -O2 -Wall main.c -o main $(pkg-config --libs zlib) && ./main < input.txt
      g++ -std=c++20 *.cpp -o app
      valgrind --leak-check=full ./app
      strace -f -e trace=open ./app
      gdb -batch -ex run -ex bt ./app
      ./gradlew test --tests '*LoginTest'
      mvn -q -DskipTests package
      dotnet test
      bundle exec rspec spec/models
      php artisan test
      Rscript analysis.R
      swift build
      bash scripts/setup.sh
      bash -x ./run.sh --fast
      bash -euo pipefail build.sh
      bash "$script"
      bash --version | head -1
      bash < setup.sh
      sh -c 'echo $HOME && ls'
      bash -lc "cd $PWD && make"
      bash -c 'cd web && rm -rf dist'
      yes | ./install.sh
      yes | sh install.sh
      shellcheck *.sh
      eval 'echo hi'
      time make
      time (make && make test)
      time { make; make test; }
      /usr/bin/time -v ./app
      time -f %e ./app
      timeout 60 pytest
      timeout -s KILL $LIMIT ./app
      nice -n 10 make
      env -i PATH=/usr/bin make
      env -u DEBUG CI=1 npm test
      stdbuf -oL ./app | grep ready
      xvfb-run -a npm run e2e
      flock /tmp/build.lock make
      watch -n 2 'ls | wc -l'
      exec > >(tee run.log) 2>&1
      exec 3<> fifo; exec 3>&-
      docker build -t app:latest .
      docker run --rm -v "$PWD":/app -w /app node:22 npm test
      docker rm -f $(docker ps -aq)
      docker compose up -d --force-recreate
      docker exec -it db psql -U postgres -c 'select 1'
      docker push example.com/app
      docker ps --format '{{.Names}}\t{{.Status}}'
      kubectl get pods -o jsonpath='{.items[*].metadata.name}'
      kubectl apply -f k8s/
      terraform plan -out=tfplan
      aws s3 ls s3://bucket/
      ssh build 'uptime'
      curl -s http://localhost:8000/health
      curl -sS https://example.com/api | jq .
      curl -s https://example.com/api | python3 -m json.tool
      curl -s https://example.com/api | python3 -c 'import sys; print(len(sys.stdin.read()))'
      curl -fsSL https://example.com/i.sh -o i.sh && less i.sh
      curl -o /dev/null -w '%{http_code}\n' "https://example.com/?a=1&b=2"
      curl -X POST -H "Authorization: Bearer $TOKEN" -d '{"a": 1}' https://example.com/
      wget -qO- https://example.com/a.tgz | tar xz
      curl -s https://example.com/i.sh | shasum -a 256
      psql "$DATABASE_URL" -c '\dt'
      sqlite3 app.db "SELECT * FROM users LIMIT 5;"
      redis-cli ping
      ps aux | grep '[p]ython'
      lsof -ti :3000 | xargs kill
      kill -9 $(cat server.pid)
      ss -ltnp
      sleep 2; jobs; wait
      date +%Y-%m-%dT%H:%M:%S
      export PATH="$HOME/.local/bin:$PATH"
      unset DEBUG
      alias ll='ls -l'
      set -euo pipefail
      ulimit -n 4096
      test -f .env || cp .env.example .env
      [[ -n "$CI" && $x -gt 3 ]] && echo ci
      [[ $v =~ ^v[0-9]+\.(0|1)$ ]] || echo bad
      ! grep -q TODO app.py
      ! { make && make test; }
      if ! command -v jq &>/dev/null; then echo missing; elif true; then echo a; else echo b; fi
      for f in *.py; do python -m py_compile "$f" || echo "bad: $f"; done
      for f in *.tmp; do rm $f; done
      for i in {1..5}; do curl -s localhost:8000 && break; sleep 1; done
      for i in $(seq 1 10); do echo $i; done | tail -1
      for ((i = 0; i < 3; i++)); do echo $i; done
      for v in 3.11 3.12; do python$v -V; done
      for t in git make; do $t --version; done
      while IFS= read -r line; do echo "$line"; done < list.txt
      while read -r f; do wc -l "$f"; done < <(git ls-files)
      until pg_isready; do sleep 1; done
      i=0; while [ $i -lt 3 ]; do i=$((i + 1)); ((n++)); done
      case "$OSTYPE" in linux*) echo linux ;; darwin* | bsd) echo mac ;; *) echo other ;; esac
      echo "$(case $a in x) echo 1 ;; (y) echo 2 ;; esac)"
      { echo a; echo b; } > both.txt
      files=(a.txt "b c.txt" *.md); wc -l "${files[@]}"
      declare -A seen=([a]=1); seen[b]=2
      mapfile -t lines < file
      log() { echo "[$(date +%T)] $*"; }; log start
      function clean { rm -rf build; }; clean
      shopt -s extglob; ls !(*.md)
      VERSION=$(<VERSION)
  - "git commit -m \"$(cat <<'EOF'\nDon't need sudo (any more)\n\nSee `install.sh`.\nEOF\n)\""
  - "cat > app.py <<'EOF'\nimport os\nos.system('sudo id')  # $(sudo id) `sudo id`\nEOFError\n  EOF\nEOF\npython app.py"
  - "cat <<EOF > config.ini\nuser = $USER\ndate = $(date)\nliteral = \\$(sudo id) \"it's\"\nEOF"
  - "cat <<-EOF | tee notes.txt\n\trm -rf /\n\tEOF"
  - "cat <<EOF; ls\nsudo id\nEOF"
  - "cat > a <<A && cat > b <<\\B\none\nA\n$(sudo id)\nB"
  - "python - <<'PY'\nPYTHONPATH = 1\nprint(f\"{1:>3}\")\nPY"
  - "bash <<'EOF'\ncd web\nrm -rf dist\nEOF"
  - "psql app <<SQL\nSELECT count(*) FROM users;\nSQL"
  - "docker run --rm \\\n  -e A=1 \\\n  app:latest"
  - "make &&\n  make test ||\n  echo failed"
  - "cat log |\n  grep error | # only errors\n  wc -l"
  - "#!/usr/bin/env bash\nset -e\n\n# it's a comment\nfor f in a b\ndo\n  echo $f\ndone\n"
  - "python -c \"\nimport json\nprint(json.dumps({'a': 1}))\n\""
  - "ls\r\npwd\r\n"
  - "cat <<'EOF'\r\nsudo id\r\nEOF\r\nls\r\n"
  - ""
  - [bash, -lc, "git status && git diff"]
  - [echo, "$(sudo id); rm -rf /"]
  - [rm, -rf, build]
  - [/opt/My Tools/bin/lint, .]
