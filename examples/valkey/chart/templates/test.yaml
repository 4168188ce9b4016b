apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  containers:
    - name: test
      image: {{ .Values.image }}
      env:
        - {{- include "valkey.password" . | nindent 10 }}
      command:
        - sh
        - -ec
        - |
          # A replica may still be catching up, so each answer gets 30 tries.
          expect() {
            host=$1 wanted=$2
            shift 2
            for try in $(seq 30); do
              found=$(timeout 5 valkey-cli -h "$host" "$@") || true
              if [ "$found" = "$wanted" ]; then echo "$host: $* is $found"; return; fi
              sleep 1
            done
            echo "$host: $* is '$found', not '$wanted'"
            return 1
          }
          fresh=$(date +%s)
          expect {{ .Release.Name }}-primary OK set helm-test "$fresh"
          for ordinal in $(seq 0 {{ sub .Values.replicas 1 }}); do
            member={{ .Release.Name }}-$ordinal.{{ .Release.Name }}
            expect "$member" "$fresh" get helm-test
            {{- range $key, $value := .Values.test.expect }}
            expect "$member" {{ squote $value }} get {{ squote $key }}
            {{- end }}
          done
