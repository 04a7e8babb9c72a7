# With the `allowed_programs` of test_packs.py. Model-written. Nothing here is run.
execute:
  - lines: |
      ls -la | wc -l
      LC_ALL=C CI=1 ls
      "ls" 'my folder' > files.txt
      git diff --stat "$base" && git status
      for f in *.py; do wc -l "$f"; done
      echo $((1 + 2)) "${name:-none}" "${name:0:7}" $(ls)
      n=3; echo $n
      time ls
      timeout 5 ls
      find . -name '*.py' -exec wc -l {} +
      ls | xargs wc -l
      sh -c 'ls | wc -l'
      uv run pytest -x
      ./scripts/check.sh
  - [git, status]

shell_unlisted_program:
  - lines: |
      tmux send-keys ls Enter
      lsof
      {}a,ls}
      timeout 5 ./a=1 ls
      /tmp/ls
      LS
      git
      git difftool
      git diff-tree
      git "diff --stat"
      git -c core.pager=make diff
      git $verb
      ls; cd web
      ls $(make)
      x=$(make)
      env ls
      timeout 5 make
      timeout $limit ls
      find . -exec make \;
      find . $tests
      ls | xargs make
      sh -c make
      sh script.sh
      echo make | xargs sh
      uv run make
      ls() { make; }; ls
      echo $((n))
      echo ${a[n]}
      echo ${!n}
      [[ $n -eq 1 ]]

shell_loader_variable:
  - lines: |
      PATH=. ls
      PATH+=:.; ls
      export PATH=.
      export "PA"TH=.
      export $(ls)
      for PATH in .; do ls; done
      echo ${PATH:=.}
      read PATH
      printf -v PATH .
      echo {PATH}>log
      DYLD_INSERT_LIBRARIES=a ls
      BASH_ENV=a sh -c ls
      GIT_EXTERNAL_DIFF=make git diff
      GIT_CONFIG_COUNT=1 git status
      PAGER=make git diff
      HOME=. git status
      PYTHONPATH=. uv run pytest
      NODE_OPTIONS=--require=./a.js ls

shell_unknown_program:
  - find . -exec sh -c 'echo {}' \;
