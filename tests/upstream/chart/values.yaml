burst: majority
# If held, a pod is ready only while /tmp/www/ready exists.
held: false
