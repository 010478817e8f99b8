(** One pass over a log finds every event that some given ones may lead to, through gates as well.
    So a log whose waits end is an execution of asynchronous code. *)

From Coq Require Import ZArith Bool Lia List Relations.
From Cuq Require Export Witness.GateWaits Witness.Check Kernel.Asynchrony Kernel.Gates.
Import ListNotations.
Local Open Scope Z_scope.

Register Inline andb.
Register Inline orb.

Fixpoint reach (edge : entry -> entry -> bool) (is_start : entry -> bool) (log : list entry) : list entry :=
  match log with
  | [] => []
  | x :: past => let so_far := reach edge is_start past in if is_start x || any (fun y => edge y x) so_far then
    x :: so_far else so_far
  end.

Lemma reach_within edge is_start log : incl (reach edge is_start log) log.
Proof. induction log; cbn [reach]; [easy |]. destruct (_ || _); auto with datatypes. Qed.

Lemma reach_closed L edge is_start log x : valid L log -> In x log ->
  is_start x = true \/ (exists y, In y (reach edge is_start log) /\ (time y < time x)%positive /\ edge y x = true) ->
  In x (reach edge is_start log).
Proof.
  induction 1 as [| z past _ IH next]; [easy |]. cbn [reach]. set (so_far := reach _ _ past) in *. intros listed why.
  assert (is_start x = true \/ exists y, In y so_far /\ (time y < time x)%positive /\ edge y x = true) as older.
  { destruct why as [| (y & reached & sooner & linked)]; [auto | right; exists y]. split; [| easy].
    destruct (_ || _); [destruct reached as [-> |] |]; try easy.
    destruct listed as [-> | ?%(comes_later _ _ _ next)]; lia. }
  destruct listed as [-> | listed]; [| destruct (_ || _); cbn; auto].
  replace (_ || _) with true; [now left |]. symmetry. apply orb_true_iff.
  destruct older as [| (y & ? & _ & ?)]; [auto | right; now apply any_intro with y].
Qed.

Definition is_arrival (x : entry) : bool := match act x with Arrived _ _ _ _ _ => true | _ => false end.
Definition is_deferred : entry -> bool := does (fun op => match op with Signal _ _ (Some _) _ => true | _ => false end).

Definition strength_in (x : entry) : strength :=
  match act x with
  | Operated _ (Signal _ q _ _ | Await _ q _ | ClusterArrive q) _ => q
  | Operated _ ClusterWait _ => Strong Acquire Gpu
  | Fenced _ o among => Strong o among
  | _ => Weak
  end.

Definition orders (kind : order -> bool) (x other : entry) : bool :=
  match strength_in x with
  | Strong o Cta => kind o && (block (who x) =? block (who other))
  | Strong o _ => kind o
  | Weak => false
  end.

Section Edges.
  Variables (size : Z) (log : list entry) (S : survey).

  Definition with_fenced (covered : entry -> bool) (x : entry) : list entry :=
    x :: if is_any_fence x then filter covered (operations S) else [].

  Definition publishing (first last : entry) : bool :=
    orders acquiring last first && orders releasing first last &&
    let waits := with_fenced (fun w => in_thread_order w last) last in
    any (fun signal => negb (is_deferred signal) && any (passing size S signal) waits)
      (with_fenced (in_thread_order first) first).

  Definition edge (causal : bool) (x y : entry) : bool :=
    same_thread (who x) (who y) || match departed y with Some m => is_barrier m && joins_in m x | None => false end ||
    (is_acquire y && is_release x && mutually_strong x y && negb (unordered log x y)) ||
    if causal then publishing x y else passing size S x y.

  (** Most entries are plain accesses, which have edges only within their thread. *)
  Definition has_order (kind : order -> bool) (x : entry) : bool :=
    match strength_in x with Strong o _ => kind o | Weak => false end.

  Definition may_send (x : entry) : bool :=
    (if joined x then true else false) || is_release x || has_order releasing x ||
    does (fun op => match op with Signal _ _ _ _ | ClusterArrive _ => true | _ => false end) x.

  Definition may_hear (y : entry) : bool :=
    (if departed y then true else false) || is_acquire y || has_order acquiring y ||
    does (fun op => match op with Await _ _ _ | ClusterWait => true | _ => false end) y.

  Lemma orders_has_order kind x y : orders kind x y = true -> has_order kind x = true.
  Proof. unfold orders, has_order. destruct (strength_in x) as [| o []]; try easy. now intros []%andb_prop. Qed.

  Lemma edge_ends causal x y : edge causal x y = true -> who x = who y \/ may_send x = true /\ may_hear y = true.
  Proof.
    unfold edge, may_send, may_hear. rewrite 3 orb_true_iff, same_thread_iff.
    intros [[[| meeting] | [[[-> ->]%andb_prop _]%andb_prop _]%andb_prop] | gated]; [now left | right ..].
    - destruct (departed y); [| easy]. now apply andb_prop in meeting as [_ ->%joins_in_iff].
    - now rewrite !orb_true_r.
    - destruct causal.
      + apply andb_prop in gated as [[->%orders_has_order ->%orders_has_order]%andb_prop _]. now rewrite !orb_true_r.
      + unfold passing, does in *. destruct (op_of x) as [[] |], (op_of y) as [[] |]; try discriminate;
          now rewrite !orb_true_r.
  Qed.

  (** [reach], in which only an entry that may hear is compared, and only with those that may send. *)
  Record swept := Swept { swept_threads : table bool; senders : list entry; swept_entries : list entry }.

  Fixpoint sweep (causal : bool) (is_start : entry -> bool) (entries : list entry) : swept :=
    match entries with
    | [] => Swept (constant false) [] []
    | x :: past =>
        let s := sweep causal is_start past in
        if is_start x || lookup (swept_threads s) (thread_key (who x)) ||
          may_hear x && any (fun y => edge causal y x) (senders s)
        then Swept (bind (swept_threads s) (thread_key (who x)) true) (if may_send x then x :: senders s else senders s)
          (x :: swept_entries s)
        else s
    end.

  Lemma sweep_covers causal is_start entries y : In y (reach (edge causal) is_start entries) ->
    let s := sweep causal is_start entries in
    In y (swept_entries s) /\ lookup (swept_threads s) (thread_key (who y)) = true /\
      (may_send y = true -> In y (senders s)).
  Proof.
    revert y. induction entries as [| x past IH]; [easy |]. cbn [reach sweep]. set (s := sweep _ _ past) in *.
    intros y listed.
    assert (In y (reach (edge causal) is_start past) \/ x = y /\ is_start x || any (fun z =>
      edge causal z x) (reach (edge causal) is_start past) = true)
      as [(? & known & sends)%IH | [<- found]] by (destruct (_ || _) in listed |- * at 1; cbn [In] in listed; tauto).
    - destruct (_ || _ || _); [| easy]. cbn [swept_entries swept_threads senders]. rewrite lookup_bind, known.
      destruct (same_key _ _), (may_send x); cbn [In]; tauto.
    - replace (_ || _ || _) with true.
      + cbn [swept_entries swept_threads senders]. rewrite lookup_bind.
        destruct (same_key_spec (thread_key (who x)) (thread_key (who x))); [| easy].
        destruct (may_send x); cbn [In]; intuition congruence.
      + symmetry. apply orb_prop in found as [-> | (z & (_ & known & sends)%IH & linked)%any_iff]; [easy |].
        destruct (edge_ends _ _ _ linked) as [<- | [sending ->]]; [now rewrite known, orb_true_r |].
        now rewrite (any_intro _ _ z (sends sending) linked), orb_true_r.
  Qed.

  Definition reached_from (causal : bool) (is_start : entry -> bool) : list entry :=
    swept_entries (sweep causal is_start log).
End Edges.

Definition is_fresh (x : entry) : bool := match missed x with [] => true | _ => false end.

Section Reach.
  Variables (A : asynchrony) (L : launch) (log : list entry).
  Hypothesis log_valid : valid L log.
  Local Notation size := (cluster_size A).
  Local Notation X := (execution_of L log).
  Local Notation G := (graph_of X).
  Local Notation E := (entry_at log).
  Local Notation H := (history_of log).
  Local Notation S := (survey_of log).
  Hypothesis ended : waits_end size L log S = true.

  Lemma orders_found kind e other : orders_with X kind e other ->
    orders kind (E e) (E other) = true /\ is_arrival (E e) = false.
  Proof.
    unfold orders_with, orders. replace (strength_at X e) with (strength_in (E e))
      by (unfold strength_at, strength_in; now destruct (act_at L log log_valid e) as [[_ ->] | (-> & -> & _)]).
    intros (o & among & strong & is_kind & near). split.
    - rewrite strong, is_kind, !who_entry_at. destruct among; try easy. now apply Z.eqb_eq, near.
    - unfold strength_in, is_arrival in *. now destruct (act _).
  Qed.

  Lemma operation_no_arrival x : In x (operations S) -> is_arrival x = false.
  Proof. intros [_ done]%filter_In. unfold does, op_of, is_arrival in *. now destruct (act x). Qed.

  Lemma is_deferred_iff e : is_deferred (E e) = true <-> deferred X e.
  Proof.
    unfold is_deferred, does, deferred. rewrite (operation_at_eq L) by easy. split; [| now intros (? & ? & ? & ? & ->)].
    destruct (op_of _) as [[| | ? ? [] | | | | | | | |] |]; try easy; eauto.
  Qed.

  Definition through_gate (causal : bool) (e f : event) : Prop :=
    if causal then publishes A X H e f else passes size X H e f.
  Definition hop (causal : bool) (e f : event) : Prop := link L log e f \/ through_gate causal e f.

  Lemma through_gate_found causal e f : through_gate causal e f ->
    (if causal then publishing size S (E e) (E f) else passing size S (E e) (E f)) = true /\
    is_arrival (E e) = false /\ earlier log e f /\ In (E e) log.
  Proof.
    destruct causal; cbn [through_gate].
    2: { intros passed. destruct (passes_found _ _ _ log_valid _ _ passed) as (? & listed & _).
         repeat split; [easy | now apply operation_no_arrival | now apply (passes_earlier size L) |
           now apply filter_In in listed]. }
    intros (signal & w & passed & at_once & first & last & [releases ?]%orders_found & [acquires _]%orders_found).
    destruct (passes_found _ _ _ log_valid _ _ passed) as (tested & in_signal & in_w).
    apply (passes_earlier size L log log_valid ended) in passed. repeat split; [| easy | |].
    - unfold publishing, with_fenced. rewrite releases, acquires. apply any_intro with (E signal).
      + destruct first as [-> | [fence%is_any_fence_iff (_ & _ & ?)%in_thread_order_iff]]; [now left | right | easy].
        rewrite (node_agrees L), fence by easy. now apply filter_In.
      + rewrite <- is_deferred_iff, not_true_iff_false in at_once. rewrite at_once.
        apply any_intro with (E w); [| easy].
        destruct last as [-> | [fence%is_any_fence_iff (_ & _ & ?)%in_thread_order_iff]]; [now left | right | easy].
        rewrite (node_agrees L), fence by easy. now apply filter_In.
    - destruct first as [-> | [_ ?%po_earlier]], last as [-> | [_ ?%po_earlier]]; eauto using earlier_trans.
    - destruct first as [-> | [_ []%in_thread_order_iff]]; [now apply filter_In in in_signal | easy..].
  Qed.

  Lemma hop_earlier causal e f : hop causal e f -> earlier log e f /\ In (E e) log.
  Proof. intros [? | ?%through_gate_found]; [now apply (link_earlier L) | tauto]. Qed.

  Lemma synchronising_found e f : releases G e -> acquires G f -> morally_strong G e f -> synchronises G e f ->
    is_acquire (E f) && is_release (E e) && mutually_strong (E e) (E f) && negb (unordered log (E e) (E f)) = true.
  Proof.
    intros releasing acquiring strong linked. destruct (unordered log (E e) (E f)) eqn:free.
    - destruct acquiring as (o & s & ?%qualified_acts & _). apply (unordered_sound L) in free; try easy.
      destruct free. left. apply t_step. now right.
    - now rewrite andb_true_r, !andb_true_iff, !(node_agrees L), is_acquire_iff, is_release_iff, mutually_strong_iff.
  Qed.

  Lemma hop_found causal e f : hop causal e f -> edge size log S causal (E e) (E f) = true.
  Proof.
    unfold edge. rewrite 3 orb_true_iff.
    intros [[(_ & _ & same & _) | [handing | [fences | (_ & m & (_ & ?%joins_in_iff & ordering) & ->)]]] |
      [? _]%through_gate_found].
    - do 3 left. now rewrite same_thread_iff, !who_entry_at.
    - left. right. pose proof handing as (? & w & r & [] & _ & []). apply synchronising_found; try easy. now left.
    - left. right. pose proof fences as ([s first] & [s' last] & ? & _)%(sc_iff L log log_valid).
      apply synchronising_found; [| | easy | right; now left]; do 2 eexists; unfold strength_of;
        [rewrite first | rewrite last]; easy.
    - do 2 left. right. now rewrite ordering.
    - now right.
  Qed.

  Lemma attends_is_arrival e m : attends log e m -> is_arrival (E e) = true.
  Proof.
    intros (? & ? & ? & ? & ? & [_ acted]%action_has_entry)%(attends_arrives L); try easy. unfold is_arrival.
    now rewrite acted.
  Qed.

  (** [barrier] relates arrivals both ways, so what is known of an arrival is only that a fellow is reached. *)
  Lemma leads_by_hops causal e f : leads A X H causal e f -> is_arrival (E f) = false ->
    clos_trans event (hop causal) e f.
  Proof.
    set (beyond := clos_trans event (hop causal) e). set (reaches := fun f => e = f \/ beyond f).
    set (meets := fun f => exists a m, reaches a /\ attends log a m /\ attends log f m).
    set (carries := fun x y => reaches x \/ meets x -> beyond y \/ meets y).
    assert (forall x y, reaches x -> hop causal x y -> beyond y) as extend
      by (intros x y [<- | ?] ?; [| apply t_trans with x]; auto using t_step; now apply t_step).
    assert (forall r : relation event, (forall x y, r x y -> carries x y) -> forall x y, clos_trans event r x y ->
      carries x y) as chain
      by (intros r each x y path; induction path; [auto | unfold carries, reaches in *; tauto]).
    assert (forall x y, precedes L log x y -> reaches x -> beyond y) as follow
      by (induction 1; [intros; apply (extend x); [| left]; easy | unfold reaches in *; tauto]).
    intros led alone. apply chain in led.
    { destruct led as [| (a & m & _ & _ & ?%attends_is_arrival)]; [now do 2 left | easy | congruence]. }
    intros x y [[_ caused] | gated].
    2: { intros [| (a & m & _ & _ & ?%attends_is_arrival)]; [left; apply (extend x); [| right]; easy |].
         apply through_gate_found in gated as (_ & ? & _). congruence. }
    revert x y caused. apply chain.
    intros x y [ordered | [handing | [fences | meeting]]] [reached | (a & m & reached & at_a & at_x)].
    1, 3, 5: left; apply (extend x); [easy | left; unfold link; auto].
    - left. apply (follow a); [now apply (barrier_precedes L log log_valid a x y m) | easy].
    - destruct (attends_is_other L log log_valid x m at_x). apply (hands_over_acts _ _ _ handing).
    - destruct (attends_is_other L log log_valid x m at_x). now apply sc_fence_acts, (sc_iff L log log_valid x y).
    - right. apply barrier_attends in meeting as (m & ? & ?); [| easy]. now exists x, m.
    - right. apply barrier_attends in meeting as (n & (_ & named & _) & ?); [| easy].
      replace n with m in * by (destruct at_x as (_ & ? & _); congruence). now exists a, m.
  Qed.

  Lemma leads_earlier causal e f : leads A X H causal e f -> is_arrival (E f) = false ->
    earlier log e f /\ In (E e) log.
  Proof.
    intros led alone. apply leads_by_hops in led; [clear alone | easy].
    induction led as [| ? ? ? _ [] _ []]; eauto using hop_earlier, earlier_trans.
  Qed.

  Theorem reach_complete causal is_start e f : is_start (E e) = true -> leads_or_is A X H causal e f ->
    In (E f) log -> is_arrival (E f) = false -> In (E f) (reached_from size log S causal is_start).
  Proof.
    intros starts way listed alone. apply sweep_covers. destruct way as [<- | led]; [apply (reach_closed L); auto |].
    assert (In (E e) (reach (edge size log S causal) is_start log)) as reached
      by (apply (reach_closed L); [easy | now apply (leads_earlier causal e f) | now left]).
    apply leads_by_hops in led; [clear starts listed alone | easy]. induction led as [e f hopped |]; [| auto].
    destruct (hop_earlier _ _ _ hopped) as [sooner _].
    apply (reach_closed L); [easy | now apply (later_listed L) with e |].
    right. exists (E e). auto using hop_found.
  Qed.

  Theorem log_executes_asynchronously k : executes X k -> forallb is_fresh log = true ->
    executes_asynchronously A X H k.
  Proof.
    intros executing fresh. split; [easy | now apply log_waits_are_over | |].
    - intros e f later past split gated led. apply (earlier_in_history L log log_valid e f later); try easy.
      apply (leads_earlier false); [easy |].
      assert (In f H) as [_ at_f]%(in_history L log log_valid log) by (rewrite split; apply in_elt); [| easy].
      rewrite (gate_at_eq L) in at_f by easy. unfold gate_in, op_of, is_arrival in *. now destruct (act (E f)).
    - intros r w (_ & reading & writing & p & offset & in_r & in_w & overwritten) led.
      pose proof (acts_listed L log log_valid r (reads_acts _ _ reading)) as listed.
      assert (In (E w) (missed (E r))) as stale.
      { apply (read_source L log log_valid r p offset); auto;
        [| destruct (source G r offset); [apply overwritten | easy]].
        apply (leads_earlier true); [easy |]. revert reading. unfold reads, kind_of, is_arrival.
        cbn [label_of graph_of].
        destruct (act_at L log log_valid r) as [[_ ->] | [-> _]]; [now destruct (act _) | easy]. }
      rewrite forallb_forall in fresh. apply fresh in listed. unfold is_fresh in listed. now destruct (missed (E r)).
  Qed.
End Reach.
