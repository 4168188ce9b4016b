{{- /* The objects are those of the kustomization's files. This only applies the values to them. */}}
{{- range $file := (.Files.Get "kustomization.yaml" | fromYaml).resources }}
{{- range $text := $.Files.Get $file | replace "\r\n" "\n" | splitList "\n---\n" }}
  {{- $object := fromYaml $text }}
  {{- $name := $object.metadata.name }}
  {{- $values := eq $name "covey-proxy" | ternary $.Values.proxy $.Values.operator }}
  {{- $unused := and $values.only (has $name (list "covey-leaderworkerset" "covey-disaggregatedset")) }}

  {{- /* The release's namespace takes the place of covey-system, and is not the chart's to make or delete. */}}
  {{- if and $values.enabled (not $unused) (ne $object.kind "Namespace") }}
    {{- range append ($object.subjects | default list) $object.metadata }}
      {{- if eq (get . "namespace") "covey-system" }}
        {{- $_ := set . "namespace" $.Release.Namespace }}
      {{- end }}
    {{- end }}

    {{- with $pod := dig "spec" "template" "spec" nil $object }}
      {{- $container := first $pod.containers }}
      {{- $_ := set $container "image" (printf "%s:%s" $.Values.image.repository $.Values.image.tag) }}
      {{- $_ = mergeOverwrite $container.resources ($values.resources | default dict) }}
      {{- $_ = mergeOverwrite $pod.nodeSelector ($values.nodeSelector | default dict) }}
      {{- with $values.only }}
        {{- $_ = set $container "args" (append $container.args (printf "--only=%s" .)) }}
      {{- end }}
      {{- with $values.tolerations }}
        {{- $_ = set $pod "tolerations" (concat ($pod.tolerations | default list) .) }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
        {{- $_ = set $pod "imagePullSecrets" . }}
      {{- end }}
    {{- end }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
{{- end }}
