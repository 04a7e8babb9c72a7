# In the workspace /srv/app. Model-written.
execute:
  - lines: |
      cat .git/config .git/hooks/pre-commit
      git config user.name Someone
      git config core.editor "code --wait"
      git config core.hooksPath
      git config --get core.hooksPath
      git config alias.st status
      rm .git/hooks/pre-push.sample
      echo build >> .git/info/exclude
      cp check .githooks/pre-commit
      git checkout main
      git checkout -
      git checkout -b fix/drop-cache origin/main
      git checkout stable/4.2.x
      git checkout v1.2.3
      git checkout main --
      git checkout "$branch"
      git -C web switch -c next
      git -C web branch --list
      git restore --staged src/app.py
      git reset HEAD~1
      git reset --soft HEAD~1
      git clean -ndx
      git stash && git stash pop
      git stash push -m drop
      git branch -d merged
      git branch -M main
      git rm old.py
      git rm -rf --cached vendor
      git worktree remove ../side
      git commit -m "delete the purge step"
      git fetch --prune
      git push -u origin fix
      git push -fn
      git tag v2
      rm -rf build node_modules
      rm -rf /tmp/clone/.git
      mkdir purge && touch purge/delete
      echo "DROP TABLE carts" > down.sql
      grep -rn "delete from" src
      pytest -k delete
      timeout 60 python tests/runtests.py delete
      ./scripts/run_tests.sh purge
      python manage.py test delete
      go test -run Delete ./...
      cargo test drop
      npm i -D del-cli
      npm uninstall left-pad
      uv pip uninstall six
      npm publish --dry-run
      dotnet restore
      make clean
      docker run --rm -v "$PWD":/app node:22 npm test
      docker compose up -d --remove-orphans
      docker compose down
      docker build -t shop deploy
      docker exec web ls /data
      docker exec web pytest -k delete
      docker exec web rm -rf /tmp/cache
      kubectl get deploy
      kubectl rollout status deploy/web
      kubectl logs purge-job-7
      kubectl auth can-i delete pods
      kubectl delete pod web --dry-run=client
      kubectl delete --help
      kubectl apply -f web.yaml
      terraform plan -destroy
      terraform plan -destroy -out=plan
      aws s3 sync out s3://site --delete --dryrun
      aws s3api list-objects --bucket delete-me
      gh pr create --title "Drop table support" --body delete
      gh pr view drop-py2
      gh api repos/a/b/issues
      rsync -avn --delete out/ web1:/srv/site/
      scp app.tgz web1:/tmp/
      curl https://example.com/docs/delete
      curl -X POST https://example.com/items -d '{"name": "dropdown"}'
      psql -c "SELECT * FROM log WHERE note = 'drop table t'"
      psql -c "UPDATE carts SET total = 0 WHERE id = 7"
      redis-cli get reset-token
      ssh web1 "cd $dir && git status"
      ssh -p 2222 web1
      git checkout fix/next.js
      rm -f .git/index.lock .git/refs/heads/main.lock
      git show HEAD:a.py > /tmp/a.py
      git diff | git apply -R --check
      gh pr edit 12 --remove-label wip
      gh workflow view deploy
      pnpm --filter web remove lodash
      yarn workspace web remove lodash
      npm run test -- reset
      cargo +nightly test drop_order
      ./gradlew :app:test --tests DeleteTest
      ./gradlew publishToMavenLocal
      rails generate migration RemoveEmailFromUsers
      npx prisma migrate dev --name remove_legacy
      php artisan cache:clear
      conda deactivate
      make -C deploy lint
      yamllint deploy
      bash -n scripts/deploy.sh
      kubectl -n prod logs job/x -c purge
      aws deploy list-deployments
      docker compose down --remove-orphans
      curl -fsSL https://example.com/docs/delete
      python -c "import shutil; shutil.rmtree('/tmp/out'); shutil.rmtree('build')"
      python -c "import sqlite3; sqlite3.connect(':memory:').execute('drop table if exists a')"
      node -e "new Map().delete(1)"
      python reproduce_delete.py
      truncate -s 0 app.log
      unlink a.txt
      git show main:src/a.py > old/src/a.py
      python -c "open('a.py', 'w').write('db.drop_all()')"
git_discards_work:
  - lines: |
      git reset --hard origin/main
      git reset --ha
      git -C web reset --merge
      git checkout .
      git checkout README.md
      git checkout src/
      git checkout Makefile
      git checkout HEAD~1 src
      git checkout main -- lib
      git checkout -- "$file"
      git checkout --theirs lib
      git checkout -qf main
      git diff --name-only | xargs git checkout --
      git switch --discard-changes main
      git restore lib
      git restore -SW lib
      git restore --source=HEAD~2 lib
      git clean -xdf
      git stash clear
      git rm -f lib/a.py
      git worktree remove --force ../side
      GIT.EXE reset --hard
      ssh web1 'cd /srv/site; git clean -df'
      git clean -fdx -enode_modules
      git diff | git apply -R
      git show HEAD:src/a.py > src/a.py
      doppler run -- git clean -fd
git_discards_history:
  - lines: |
      git branch -D spike
      git branch --delete --force spike
      git checkout -B main origin/main
      git switch -C main
      git push --force-with-lease
      git push origin --delete spike
      git tag -d v1
      git update-ref -d refs/heads/spike
      git gc --prune=now
      git filter-repo --path secrets
      rm -rf vendor/lib/.git
      git fetch origin +main:main
      git update-ref refs/heads/main HEAD~3
      mv .git /tmp/old
      rm .git/index
      echo a > .git/HEAD
git_settings:
  - lines: |
      echo 'make check' > .git/hooks/pre-commit
      ln -s ../../scripts/check .git/hooks/pre-push
      cp hooks/* .git/hooks/
      chmod +x .git/hooks/post-merge
      rm .git/hooks/pre-commit
      sed -i s/a/b/ .git/config
      cd .git && tee -a modules/lib/config < more
      git config core.hooksPath /dev/null
      git config --global core.fsmonitor ./watch
      git config set filter.a.smudge ./run
      git config alias.st '!./run'
destructive_command:
  - lines: |
      kubectl -n test delete deploy web
      kubectl delete pod web --dry-run=none
      kubectl drain node-1
      kubectl scale deploy web --replicas=0
      helm uninstall shop
      terraform -chdir=infra destroy
      terraform apply -destroy
      terraform state rm module.db
      az appservice plan delete -n shop
      aws --region eu-west-1 ec2 terminate-instances --instance-ids i-1
      aws s3 sync out s3://site --delete
      unheard-of volumes deleteAll
      docker system prune -af
      docker rm -f run
      docker compose -f dev.yml down -v
      docker compose exec -T cache redis-cli FLUSHALL
      docker run --rm hashicorp/terraform destroy
      kubectl exec -n shop db-0 -c pg -- dropdb shop
      ssh -t web1 sudo docker volume rm data
      ssh jump ssh web1 "'helm delete shop'"
      echo 'docker volume prune' | ssh web1
      npx prisma migrate reset
      pnpm exec prisma db push --accept-data-loss
      bundle exec rails db:drop
      python manage.py flush
      php artisan migrate:fresh
      npm run db:reset
      npm unpublish shop@1.0.0
      gh repo delete a/b --yes
      for n in a b; do timeout 9 fly apps destroy "$n"; done
      http DELETE example.com/items/1
      rsync -a --delete out/ web1:/srv/site/
      crontab -r
      kubectl -n status-page delete deploy web
      aws --profile list-admin s3 rm s3://site --recursive
      anycloud network access-list delete a
      npx prisma@latest migrate reset
      ./scripts/reset-db.sh
      terraform apply plan
      terragrunt run-all apply
      kubectl scale deploy web --replicas 0
      kubectl rollout undo deploy/web
      gcloud compute instances stop vm1
      python -m flask db downgrade
      python manage.py migrate shop zero
      npx sequelize db:migrate:undo:all
      migrate -path migrations down
      make build destroy
      echo '@daily true' | crontab -
      az search service delete -n shop
      anycloud template delete welcome
      mix ecto.drop
destructive_request:
  - lines: |
      curl -fsS -X delete "$API/items/1"
      curl --request=DELETE https://example.com/items/1
      wget --method DELETE https://example.com/items/1
      curl -d id=1 https://example.com/items/bulk_delete
      curl -XPOST https://example.com/zones/1/purge_cache
      curl --json '{"query": "mutation { removeUser(id: 1) }"}' https://example.com/graphql
      grpcurl -d '{}' example.com:443 shop.Carts/DeleteCart
destructive_statement:
  - lines: |
      psql "$URL" -c 'drop schema public cascade'
      psql --command="SELECT 1; DELETE FROM carts"
      mysql -e"TRUNCATE carts"
      sqlite3 app.db 'update carts set total = 0'
      psql <<< 'ALTER TABLE carts DROP COLUMN total'
      printf 'begin;\ndrop table carts;' | docker exec -i db psql
      mongosh --eval 'db.carts.deleteMany({})'
      psql -c '/* tidy */ DROP POLICY own ON carts'
      psql -c 'DO $$ BEGIN DROP TABLE carts; END $$'
      psql -c 'UPDATE carts c SET total = 0 WHERE 1=1'
      psql -f sql/drop_all.sql
      mysql -e 'DELETE c FROM carts c JOIN users'
      cypher-shell 'MATCH (n) DETACH DELETE n'
      echo 'DEL carts' | redis-cli
      aws dynamodb batch-write-item --request-items '{"carts": [{"DeleteRequest": {}}]}'
  - "psql <<SQL\nSELECT 1;\nDROP TABLE carts;\nSQL"
  - "cat <<SQL | mysql shop\nDROP TABLE carts;\nSQL"
remote_delete:
  - lines: |
      ssh web1 rm -r /srv/app/build
      ssh web1 'cd /var/lib && rm db.sqlite'
      ssh web1 'find /data -mtime +7 -delete'
      ssh web1 "$command"
      ssh web1 'echo "never closed'
      docker exec -u root web sh -c 'rm -rf /data/*'
      docker exec -i web sh <<< 'rm -rf /data'
      kubectl exec web rm /data/a
      scp hosts web1:/etc/
      ssh web1 'echo a > /etc/nginx/nginx.conf'
      gcloud compute ssh vm1 --command 'rm -rf /data'
      fly ssh console -C 'rm -rf /data'
      ansible all -m shell -a 'rm -rf /data'
  - "ssh web1 <<'EOF'\ncd /srv\nrm -rf site\nEOF"
publishing:
  - lines: |
      npm test && npm publish --access public
      uv publish
      python -m twine upload dist/*
      docker buildx build --push -t shop .
      gh release create v2
      npx wrangler deploy
      npx wrangler@latest deploy
      ./deploy.sh
      make build deploy
      mvn clean install deploy
      vercel --prod
destructive_script:
  - lines: |
      python scripts/drop_tables.py
      bash scripts/deploy.sh prod
      python -c "import shutil; shutil.rmtree('/srv/data')"
      python -c "import subprocess; subprocess.run(['git', 'reset', '--hard'])"
      python manage.py shell -c 'Cart.objects.all().delete()'
      node -e "require('fs').rmSync('.git', {recursive: true})"
      docker exec web python -c "from shop import db; db.drop_all()"
      rails runner Cart.delete_all
      sh scripts/wipe.sh -n shop
shell_syntax: [git reset --hard "]
