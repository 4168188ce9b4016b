"""Expressions that hold, and that fail as they run. tests/upstream asks kube-apiserver the same."""

TRUE = """
[1, 2, 2].isSorted() && !['b', 'a'].isSorted()
[1, 2].sum() == 3 && [1.5, 1.0].sum() == 2.5 && [duration('1s'), duration('2s')].sum() == duration('3s')
[3, 1, 2].min() == 1 && ['a', 'c'].max() == 'c'
[1, 2, 2].indexOf(2) == 1 && [1, 2, 2].lastIndexOf(2) == 2 && [1].indexOf(5) == -1 && 'abc'.indexOf('c') == 2
'a12b345'.find('[0-9]+') == '12' && 'ab'.find('x') == ''
'a12b345'.findAll('[0-9]+') == ['12', '345'] && 'a12b345'.findAll('[0-9]+', 1) == ['12']
isURL('https://example.com:80/a') && isURL('/a') && !isURL('../a') && !isURL('https://a:b:c/')
url('https://u:p@example.com:80/a').getHost() == 'example.com:80' && url('/a').getScheme() == ''
url('https://[::1]:80/').getHostname() == '::1' && url('https://a:80').getPort() == '80'
url('https://a/b c').getEscapedPath() == '/b%20c'
url('/?k=1&k=2&e').getQuery() == {'k': ['1', '2'], 'e': ['']}
quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').isLessThan(quantity('1'))
quantity('1') == quantity('1000m') && quantity('1k').compareTo(quantity('1000')) == 0
quantity('2k').add(5).sub(quantity('1k')).asInteger() == 1005 && !quantity('1.5').isInteger()
isQuantity('1.5Mi') && !isQuantity('1.5MB') && sign(quantity('-1')) == -1
quantity('1500m').asApproximateFloat() == 1.5
isIP('::1') && !isIP('1.2.3') && !isIP('01.2.3.4') && !isIP('fe80::1%eth0') && !isIP('::ffff:1.2.3.4')
ip('127.0.0.1').isLoopback() && ip('::').isUnspecified() && ip('::1').family() == 6
ip('10.0.0.1').isGlobalUnicast() && ip('169.254.0.1').isLinkLocalUnicast()
ip('ff02::1').isLinkLocalMulticast()
ip.isCanonical('2001:db8::a') && !ip.isCanonical('2001:DB8::A') && string(ip('1.2.3.4')) == '1.2.3.4'
cidr('10.0.0.0/8').containsIP('10.1.2.3') && !cidr('10.0.0.0/8').containsIP(ip('::1')) && !isCIDR('10.0.0.0')
cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/16').containsCIDR(cidr('10.0.0.0/8'))
cidr('10.0.0.1/8').masked() == cidr('10.0.0.0/8') && cidr('10.0.0.1/8').ip() == ip('10.0.0.1')
cidr('::/64').prefixLength() == 64
semver('1.2.3').isLessThan(semver('1.10.0')) && semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))
semver('1.2.3').minor() == 2 && !isSemver('v1.2') && isSemver('v1.2', true)
semver('v01', true).major() == 1
!format.dns1123Label().validate('a-b').hasValue() && format.dns1123Label().validate('A').hasValue()
!format.dns1123LabelPrefix().validate('a-').hasValue() && format.uuid().validate('a').value().size() == 1
format.named('labelValue').hasValue() && !format.named('no such(thing').hasValue()
sets.contains([1, 2], [2]) && sets.equivalent([1, 2], [2, 1]) && !sets.intersects([1], [2])
'a,b'.split(',').join('-').upperAscii().replace('-', '') == 'AB' && ' a'.trim().size() == 1 && size('é') == 1
'%s is %d'.format(['a', 1]) == 'a is 1'
{'a': 1}.?b.orValue(2) == 2 && [1][?0].hasValue() && optional.of(1).value() == 1
{'a': 1}.all(key, value, key == 'a' && value == 1) && [5].exists(index, item, index == 0)
1 < 1.5 && 2.0 >= 1u
timestamp('2020-01-01T00:00:00Z') + duration('1h') > timestamp('2020-01-01T00:30:00Z')
'abc'.matches('^(?i)A')
""".strip().splitlines()

FAILING = """
quantity('1.5MB').isInteger()
quantity('1.5').asInteger() == 1
[1].filter(n, n > 1).min() == 0
ip('a').isLoopback()
url('a').getHost() == ''
{'a': 1}['b'] == 1
1 / (1 - 1) == 1
""".strip().splitlines()
