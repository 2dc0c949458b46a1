package harness

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

// Storage provisions volumes for the test's claims, as a cloud's driver does. Each is a block device of the size
// that is asked for, made once the scheduler has chosen a node, and tied to that. The kubelet formats and mounts it.
type Storage struct {
	// Class is the name of its storage class.
	Class string
	// Stalled leaves new claims without a volume, and Broken gives them one that cannot be mounted.
	Stalled, Broken atomic.Bool

	h      *Harness
	owners []metav1.OwnerReference
	// devices are by the name of their volume. The kernel detaches one when it is closed and unmounted, also if the test is killed.
	devices map[string]*os.File
}

// Storage starts a provisioner, which needs the lab: its nodes have this machine's devices.
func (h *Harness) Storage() *Storage {
	h.t.Helper()
	h.needLab()
	s := &Storage{Class: h.Namespace, h: h, owners: h.ownedByNamespace(), devices: map[string]*os.File{}}
	h.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: " + s.Class + "}, provisioner: e2e.test/loop, volumeBindingMode: WaitForFirstConsumer}")
	ctx, cancel := context.WithCancel(context.Background())
	_, claims := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(h.Core.RESTClient(), "persistentvolumeclaims", h.Namespace, fields.Everything()),
		ObjectType:    &corev1.PersistentVolumeClaim{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: s.provision, UpdateFunc: func(_, claim any) { s.provision(claim) }, DeleteFunc: s.reclaim},
	})
	var running sync.WaitGroup
	running.Go(func() { claims.RunWithContext(ctx) })
	h.afterRunners(func() {
		cancel()
		running.Wait()
		for name := range s.devices {
			s.remove(name)
		}
	})
	return s
}

// Claims lists those of the test's namespace that have not been deleted.
func (s *Storage) Claims() (names []string) {
	s.h.t.Helper()
	list, err := s.h.Core.PersistentVolumeClaims(s.h.Namespace).List(context.Background(), metav1.ListOptions{})
	s.h.must("list the claims", err)
	for _, claim := range list.Items {
		if claim.DeletionTimestamp == nil {
			names = append(names, claim.Name)
		}
	}
	return names
}

// AwaitUnmounted waits until no node has a volume of the test's mounted.
func (s *Storage) AwaitUnmounted() {
	s.h.t.Helper()
	volumes, err := s.h.Core.PersistentVolumes().List(context.Background(), metav1.ListOptions{})
	s.h.must("list the volumes", err)
	for _, volume := range volumes.Items {
		s.h.Until(volume.Name+" to be unmounted", func() bool {
			if volume.Spec.StorageClassName != s.Class {
				return true
			}
			_, err := os.Stat(filepath.Join("/proc/fs/ext4", filepath.Base(volume.Spec.Local.Path)))
			return err != nil
		})
	}
}

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

func (s *Storage) provision(object any) {
	claim := object.(*corev1.PersistentVolumeClaim)
	name, node := volumeName(claim), claim.Annotations["volume.kubernetes.io/selected-node"]
	if node == "" || s.devices[name] != nil || s.Stalled.Load() {
		return
	}
	device, err := newDevice(filepath.Join(s.h.dir, name), claim.Spec.Resources.Requests.Storage().Value())
	if err == nil {
		s.devices[name] = device
		_, err = s.h.Core.PersistentVolumes().Create(context.Background(), s.volume(claim, node, device.Name()), metav1.CreateOptions{})
	}
	if err != nil {
		s.h.t.Errorf("cannot provision the claim %s: %v", claim.Name, err)
	}
}

func newDevice(file string, size int64) (*os.File, error) {
	defer os.Remove(file)
	if err := errors.Join(os.WriteFile(file, nil, 0o600), os.Truncate(file, size)); err != nil {
		return nil, err
	}
	name, err := run("losetup", "--find", "--show", file)
	if err != nil {
		return nil, err
	}
	name = strings.TrimSpace(name)
	device, err := os.Open(name)
	_, undetached := run("losetup", "--detach", name) // the kernel waits with that while the device is open
	return device, errors.Join(err, undetached)
}

func (s *Storage) volume(claim *corev1.PersistentVolumeClaim, node, device string) *corev1.PersistentVolume {
	if s.Broken.Load() {
		device += "-absent"
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volumeName(claim), OwnerReferences: s.owners},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: s.Class,
			ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: device, FSType: new("ext4")}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
			}}}},
		},
	}
}

func (s *Storage) reclaim(object any) {
	if claim, known := object.(*corev1.PersistentVolumeClaim); known && s.devices[volumeName(claim)] != nil {
		s.remove(volumeName(claim))
	}
}

func (s *Storage) remove(volume string) {
	s.h.removed(s.h.Core.PersistentVolumes().Delete(context.Background(), volume, metav1.DeleteOptions{}))
	s.h.removed(s.devices[volume].Close())
	delete(s.devices, volume)
}

// HasStorage reports whether Storage can work on this cluster.
func HasStorage() bool { return os.Getenv("LAB_SCRIPT") != "" }
